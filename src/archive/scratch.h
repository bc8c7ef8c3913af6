/* Folders for unpacked archives. Each is locked while in use, which tells them from those that a
 * killed server left. Blocks; any thread may call. */
#pragma once

#include "base/error.h"

typedef struct {
    char *path; /* NULL if there is none */
    int lock_fd;
} td_scratch;

bool td_scratch_make(td_scratch *s, const char *parent, td_error *err);
/* The same under a draft's hidden name. False leaves the cause in errno. */
bool td_scratch_make_hidden(td_scratch *s, const char *parent);
/* Takes over a folder that another process made with `td_scratch_make`. */
void td_scratch_adopt(td_scratch *s, const char *path);
void td_scratch_remove(td_scratch *s);
/* Removes this user's folders in `parent` that no running server holds. */
void td_scratch_sweep(const char *parent);
