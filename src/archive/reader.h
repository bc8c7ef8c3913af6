/* Private to this folder: an archive's entries, read in bounded memory.
 *
 * libarchive keeps whatever a header asks of it, such as a zip's whole directory or a sparse file's
 * map, so it gets its bytes from here, where they are counted. Its own gzip filter is not used:
 * that checks no CRC, and opens one gzip inside another. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include "archive/unpack.h"
#include "base/bar.h"

typedef struct {
    const char *path;
    const atomic_bool *cancelled;
    int fd;
    gzFile gzip; /* or NULL */
    struct archive *archive;
    char *block;
    uint64_t max_entries, entries;
    /* While headers are read: their bytes so far, and a zip's records among them. */
    bool in_header;
    uint64_t header_bytes, records;
    td_bar bar;
    uint64_t file_bytes;
    bool failed; /* and `err` says why */
    td_error *err;
} td_reader;

/* All failures go to `err`. Call `td_reader_fini` whatever the result. */
bool td_reader_open(td_reader *r, const char *path, const td_unpack_limits *limits, td_error *err);
/* `*entry` is NULL after the last. The data of the one before must have been read or skipped. */
bool td_reader_next(td_reader *r, struct archive_entry **entry);
/* Counts one more entry against the limit. */
bool td_reader_count(td_reader *r);
/* The entry's next bytes: how many, 0 at its end, or -1. */
ssize_t td_reader_data(td_reader *r, char *bytes, size_t room);
/* Passes over the rest of the entry. */
bool td_reader_skip(td_reader *r);
void td_reader_fini(td_reader *r);
