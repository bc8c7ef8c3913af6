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

/* All of the above. */
bool td_write_file(const char *path, td_str bytes, td_error *err);
