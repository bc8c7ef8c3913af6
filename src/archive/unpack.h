/* Unpacks zip and tar archives, told apart by their content. Blocks; any thread may call. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"

/* A name's limit leaves room for the folder's own path: no longer one could be removed. */
enum { TD_UNPACK_MAX_ENTRIES = 1000000, TD_UNPACK_MAX_NAME_BYTES = 1024 };

typedef struct {
    uint64_t max_bytes;
    const atomic_bool *cancelled; /* looked at between blocks */
    bool skim;                    /* files too large to be a manifest or a YAML stay empty */
    uint64_t max_entries; /* with the folders that they imply; 0 for TD_UNPACK_MAX_ENTRIES */
} td_unpack_limits;

/* `dir` must be an empty folder. Only plain files and folders are made, and none outside it.
 * After a failure it may hold part of the archive. */
bool td_unpack(const char *archive_path, const char *dir, const td_unpack_limits *limits,
               td_error *err);
