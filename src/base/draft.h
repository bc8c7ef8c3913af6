/* A file that appears whole or not at all, even after a crash. Blocks; any thread may call.
 * Until then it has no name, or a hidden one where the file system lacks O_TMPFILE. */
#pragma once

#include "base/error.h"

typedef struct {
    int fd;
    char *dir;
    char *hidden; /* its path meanwhile, or NULL */
} td_draft;

/* Call `td_draft_fini` whatever the result. */
bool td_draft_open(td_draft *d, const char *dir, td_error *err);
bool td_draft_write(td_draft *d, td_str bytes, td_error *err);
/* Syncs it and puts it at `path`, on the same file system, in place of any file there. */
bool td_draft_publish(td_draft *d, const char *path, td_error *err);
/* Removes it, unless it was published. */
void td_draft_fini(td_draft *d);

/* All of the above, after a sweep of the file's folder. */
bool td_write_file(const char *path, td_str bytes, td_error *err);
/* The same for a file that only this user may read, from its creation. */
bool td_write_private_file(const char *path, td_str bytes, td_error *err);

/* A new string: a hidden path in `dir`, for a draft that its maker holds (see leftovers.h). */
char *td_draft_path(const char *dir);
/* Removes the drafts that killed processes left in `dir`. */
void td_drafts_sweep(const char *dir);
/* Makes the name `path` outlast a power cut, where its folder can be synced. */
void td_sync_name(const char *path);
