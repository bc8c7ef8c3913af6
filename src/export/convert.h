/* Runs python/run_export.py, and waits for it. */
#pragma once

#include "archive/package.h"
#include "export/request.h"

/* The script fills FOLDER/new with the new archive's files, and prints what it finds, a failure's
 * cause included. Returns a new reference to the manifest's `model`; or NULL, with the exit status
 * and, if one ended it, the signal that the caller is to raise once it has cleaned up. */
json_t *td_export_convert(const td_export_request *r, const td_package *p, const char *python,
                          const char *folder, int *status, int *signal_number);
