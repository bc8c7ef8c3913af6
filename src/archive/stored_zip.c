/* The records are those of PKWARE's APPNOTE.TXT, section 4.3. */
#include "archive/stored_zip.h"

#include <unistd.h>
#include <zlib.h>

enum {
    LOCAL_HEADER = 0x04034b50,
    DIRECTORY_HEADER = 0x02014b50,
    END = 0x06054b50,
    END_64 = 0x06064b50,
    END_64_LOCATOR = 0x07064b50,
    EXTRA_ZIP64 = 1,
    NEEDS_PLAIN = 20,
    NEEDS_ZIP64 = 45,
    MADE_ON_UNIX = 3 << 8 | NEEDS_ZIP64,
    NAME_IS_UTF8 = 1 << 11,
};

/* A number that does not fit becomes all ones, which sends the reader to its Zip64 field. */
static void put(td_buf *b, size_t bytes, uint64_t value) {
    if (bytes < sizeof value && value >> 8 * bytes) value = UINT64_MAX;
    for (size_t i = 0; i < bytes; i++) td_buf_add_char(b, (char)(value >> 8 * i));
}

static bool write_at(int fd, td_str data, uint64_t offset) {
    for (size_t done = 0; done < data.len;) {
        ssize_t n = pwrite(fd, data.ptr + done, data.len - done, (off_t)(offset + done));
        if (n < 0) return false;
        done += (size_t)n;
    }
    return true;
}

static bool append(td_stored_zip *z, td_str data) {
    z->offset += data.len;
    return write_at(z->fd, data, z->offset - data.len);
}

/* The fields that both headers of an entry have. Returns the checksum's place in `b`. */
static size_t put_shared(td_buf *b, time_t time, td_str name, uint64_t bytes, size_t extra_bytes) {
    struct tm t;
    gmtime_r(&time, &t);
    put(b, 2, extra_bytes ? NEEDS_ZIP64 : NEEDS_PLAIN);
    put(b, 2, NAME_IS_UTF8);
    put(b, 2, 0); /* no compression */
    put(b, 2, (uint64_t)(t.tm_hour << 11 | t.tm_min << 5 | t.tm_sec / 2));
    put(b, 2, (uint64_t)((t.tm_year - 80) << 9 | (t.tm_mon + 1) << 5 | t.tm_mday));
    size_t crc_at = b->len;
    put(b, 4, 0);
    put(b, 4, extra_bytes ? UINT64_MAX : bytes); /* packed */
    put(b, 4, extra_bytes ? UINT64_MAX : bytes);
    put(b, 2, name.len);
    put(b, 2, extra_bytes);
    return crc_at;
}

static size_t zip64_bytes(size_t numbers) {
    return numbers ? 4 + 8 * numbers : 0;
}

static void put_zip64(td_buf *b, const uint64_t *numbers, size_t count) {
    if (!count) return;
    put(b, 2, EXTRA_ZIP64);
    put(b, 2, 8 * count);
    for (size_t i = 0; i < count; i++) put(b, 8, numbers[i]);
}

bool td_stored_zip_begin(td_stored_zip *z, const char *name, uint64_t bytes, unsigned mode) {
    td_str path = td_str_of(name);
    const uint64_t numbers[] = {bytes, bytes, z->offset};
    size_t wide = bytes >= UINT32_MAX ? 2 : 0;
    td_buf header = {0};
    put(&header, 4, LOCAL_HEADER);
    z->crc_in_file = z->offset + put_shared(&header, z->time, path, bytes, zip64_bytes(wide));
    td_buf_add_str(&header, path);
    put_zip64(&header, numbers, wide);

    if (z->offset >= UINT32_MAX) wide = 3;
    td_buf *d = &z->directory;
    put(d, 4, DIRECTORY_HEADER);
    put(d, 2, MADE_ON_UNIX);
    z->crc_in_directory = put_shared(d, z->time, path, bytes, zip64_bytes(wide));
    put(d, 6, 0); /* comment length, disk, internal attributes */
    put(d, 4, (uint64_t)mode << 16);
    put(d, 4, z->offset);
    td_buf_add_str(d, path);
    put_zip64(d, numbers, wide);

    z->crc = 0;
    z->count++;
    bool ok = append(z, td_buf_str(&header));
    td_buf_fini(&header);
    return ok;
}

bool td_stored_zip_write(td_stored_zip *z, const char *data, size_t bytes) {
    z->crc = (uint32_t)crc32_z(z->crc, (const Bytef *)data, bytes);
    return append(z, (td_str){data, bytes});
}

bool td_stored_zip_end(td_stored_zip *z) {
    char *crc = z->directory.ptr + z->crc_in_directory;
    for (size_t i = 0; i < sizeof z->crc; i++) crc[i] = (char)(z->crc >> 8 * i);
    return write_at(z->fd, (td_str){crc, sizeof z->crc}, z->crc_in_file);
}

bool td_stored_zip_finish(td_stored_zip *z) {
    td_buf *d = &z->directory;
    uint64_t bytes = d->len;
    if (z->count >= UINT16_MAX || z->offset >= UINT32_MAX || bytes >= UINT32_MAX) {
        put(d, 4, END_64);
        put(d, 8, 44); /* the size of the rest of this record */
        put(d, 2, MADE_ON_UNIX);
        put(d, 2, NEEDS_ZIP64);
        put(d, 8, 0);        /* two disk numbers */
        put(d, 8, z->count); /* on this disk */
        put(d, 8, z->count);
        put(d, 8, bytes);
        put(d, 8, z->offset);
        put(d, 4, END_64_LOCATOR);
        put(d, 4, 0); /* disk */
        put(d, 8, z->offset + bytes);
        put(d, 4, 1); /* disks */
    }
    put(d, 4, END);
    put(d, 4, 0);        /* two disk numbers */
    put(d, 2, z->count); /* on this disk */
    put(d, 2, z->count);
    put(d, 4, bytes);
    put(d, 4, z->offset);
    put(d, 2, 0); /* comment length */
    return append(z, td_buf_str(d));
}

void td_stored_zip_fini(td_stored_zip *z) {
    td_buf_fini(&z->directory);
}
