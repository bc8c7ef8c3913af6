/* Opens the model that is to be exported, whatever its form, as a package. */
#pragma once

#include "archive/package.h"
#include "config/settings.h"
#include "export/request.h"

/* Unpacks or copies into `folder`. After a failure the package holds nothing. */
bool td_export_open(td_package *p, const td_export_request *r, const td_settings *settings,
                    const char *folder, td_error *err);
