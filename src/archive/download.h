/* Downloads in the model store. Each has a hidden record beside it, which tells it from the user's
 * own files: only a file that still matches its record is ever replaced or removed.
 * Blocks; any thread may call. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* A new reference to the record of the file at `path`; NULL unless that is a download of ours. */
json_t *td_download_record(const char *path);
/* Waits until nobody else changes the store's downloads. Close the result, unless it is -1. */
int td_downloads_lock(const char *store);
/* Under that lock: records the file that is open as `fd`, and will be at `path`. Until then, a
 * download that is there stays one. Adds to `record`. */
bool td_download_note(const char *path, int fd, json_t *record, td_error *err);
/* Does nothing to a file that is no download. */
void td_download_remove(const char *path);
/* Removes the drafts, and the records without a file, that killed processes left. */
void td_downloads_sweep(const char *store);
