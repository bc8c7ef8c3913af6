/* Files and folders. These block. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum { TD_MAX_TEXT_FILE_BYTES = 16 << 20 };

/* Both follow links. */
bool td_is_dir(const char *path);
bool td_is_file(const char *path);
/* Whether `path` lies below `dir`, once the links in both are followed. */
bool td_dir_holds(const char *dir, const char *path);
/* The last component, without the slashes after it. */
td_str td_base_name(const char *path);
/* A new string: all before the last component, or ".". */
char *td_dir_name(const char *path);
/* A new string: the path from the root, with its links kept. */
char *td_absolute_path(const char *path);

/* For a missing file: words to end the message with, if Notepad or TextEdit renamed it; else "". */
const char *td_hidden_suffix_hint(const char *path);

/* Adds the file's bytes to `bytes`, which is the caller's to free either way. */
bool td_read_file(const char *path, size_t max_bytes, td_buf *bytes, td_error *err);
/* Reads a text file as UTF-8, however it was saved: see `td_text_decode`. `text` must be empty, and
 * is the caller's to free either way. */
bool td_read_text(const char *path, td_buf *text, td_error *err);

/* Waits even on a non-blocking descriptor. Returns how much was written; if that is not all, errno
 * says why. */
size_t td_write_all(int fd, td_str bytes);
/* Closes those that are not -1, and leaves them all so. */
void td_close_all(int *fds, size_t count);

typedef struct {
    char **names;
    size_t count;
} td_listing;

/* The names that do not start with a dot, sorted. */
bool td_list_dir(const char *path, td_listing *listing, td_error *err);
void td_listing_fini(td_listing *listing);
/* A new string: the one such name that `wanted` accepts; NULL if there are none or several. */
char *td_only_entry(const char *dir, bool (*wanted)(const char *name));

/* Removes what it can, and follows no link. */
void td_remove_tree(const char *path);
