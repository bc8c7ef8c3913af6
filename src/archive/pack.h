/* Writes an archive. Its bytes depend only on the names, the content and the owner's execute bit of
 * its members, if the process's time zone is fixed; its locale must be a UTF-8 one. Blocks. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "archive/contents.h"

typedef enum { TD_PACK_ZIP, TD_PACK_ZIP_STORE, TD_PACK_TGZ, TD_PACK_FOLDER } td_pack_format;

typedef struct {
    td_pack_format format;
    const char *wrapper;          /* the one folder that holds all of a tar.gz */
    time_t time;                  /* of every member */
    const atomic_bool *cancelled; /* looked at between blocks */
} td_pack_args;

/* `contents` must be settled, and `path` must not exist. A failure may leave part of it. */
bool td_pack(const td_contents *contents, const char *path, const td_pack_args *args,
             td_error *err);
