/* Writes a zip without compression. libarchive cannot do this for us: it puts each entry's checksum
 * after the data, and Java's stream reader, which TorchServe has, refuses that in a stored entry.
 * Here the checksum is filled into the entry's header, so the file must be seekable.
 * On failure each function leaves the cause in errno. */
#pragma once

#include <time.h>

#include "base/buf.h"

/* Set the first two fields and zero the rest. */
typedef struct {
    int fd;
    time_t time;
    uint64_t offset, count;
    td_buf directory;
    /* Of the open entry. */
    uint32_t crc;
    uint64_t crc_in_file;
    size_t crc_in_directory;
} td_stored_zip;

/* Exactly `bytes` bytes must follow. */
bool td_stored_zip_begin(td_stored_zip *z, const char *name, uint64_t bytes, unsigned mode);
bool td_stored_zip_write(td_stored_zip *z, const char *data, size_t bytes);
bool td_stored_zip_end(td_stored_zip *z);
/* Writes the directory. */
bool td_stored_zip_finish(td_stored_zip *z);
void td_stored_zip_fini(td_stored_zip *z);
