/* Chooses the files of a new archive and their names in it. Nothing is copied. Blocks. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef struct {
    const char *name;   /* in the archive */
    const char *source; /* a path; NULL if the content is `text` */
    td_str text;
    size_t order; /* of adding */
} td_member;

/* Set the first two fields and zero the rest. */
typedef struct {
    const char *target; /* the archive to be written, which must not swallow its predecessor */
    void (*warn)(const char *message);
    td_member *members;
    size_t count, room;
    td_arena strings;
} td_contents;

/* At the root, under its base name. */
bool td_contents_add_file(td_contents *c, const char *path, td_error *err);
/* `list` is files, folders and glob patterns, separated by commas. A file goes to the root, and so
 * does what a folder holds; with `keep_paths`, each goes where its path says. Links are followed.
 */
bool td_contents_add_extras(td_contents *c, const char *list, bool keep_paths, td_error *err);
/* Copies both strings. */
void td_contents_add_text(td_contents *c, const char *name, td_str text);
/* Sorts by name. Of the members that share a name the last one added stays, with a warning. */
bool td_contents_settle(td_contents *c, td_error *err);
void td_contents_fini(td_contents *c);
