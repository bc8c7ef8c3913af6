/* What torchd would do otherwise than TorchServe with one configuration or one archive. What it
 * does otherwise with all of them is in docs/migration.md. */
#pragma once

#include "archive/package.h"
#include "config/settings.h"
#include "trial/report.h"

void td_note_server_differences(td_report *r, const td_settings *s);
void td_note_model_differences(td_report *r, const td_package *p, const td_settings *s);
