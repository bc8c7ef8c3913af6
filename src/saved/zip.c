#include "saved/zip.h"

#include <zlib.h>

/* The records of APPNOTE.TXT, 4.3, on a little-endian machine. */
typedef struct __attribute__((packed)) {
    uint16_t version_needed, flags, method, time, date;
    uint32_t crc, stored_bytes, bytes;
    uint16_t name_bytes, extra_bytes;
} entry_fields;

typedef struct __attribute__((packed)) {
    uint32_t magic;
    entry_fields entry;
} local_record;

typedef struct __attribute__((packed)) {
    uint32_t magic;
    uint16_t version;
    entry_fields entry;
    uint16_t comment_bytes, disk, text;
    uint32_t mode, local_at;
} listed_record;

typedef struct __attribute__((packed)) {
    uint32_t magic;
    uint16_t disk, directory_disk, count_here, count;
    uint32_t directory_bytes, directory_at;
    uint16_t comment_bytes;
} end_record;

enum {
    LOCAL_MAGIC = 0x04034B50,
    LISTED_MAGIC = 0x02014B50,
    END_MAGIC = 0x06054B50,
    VERSION = 20,
    FIRST_DATE = 1 << 5 | 1, /* 1980-01-01 */
};

static bool holds(td_str zip, size_t at, size_t bytes) {
    return at <= zip.len && bytes <= zip.len - at;
}

static bool read_record(td_str zip, size_t at, uint32_t magic, void *record, size_t bytes) {
    if (!holds(zip, at, bytes)) return false;
    memcpy(record, zip.ptr + at, bytes);
    return memcmp(record, &magic, sizeof magic) == 0;
}

static bool damaged(td_error *err) {
    return td_fail(err, TD_INVALID, "its zip file is cut short or damaged");
}

static bool read_content(td_str zip, const listed_record *listed, td_str *content, td_error *err) {
    if (listed->entry.method != 0)
        return td_fail(err, TD_INVALID, "its zip file is compressed, which torch.save never does");
    local_record local;
    if (!read_record(zip, listed->local_at, LOCAL_MAGIC, &local, sizeof local)) return damaged(err);
    size_t at = listed->local_at + sizeof local + local.entry.name_bytes + local.entry.extra_bytes;
    if (!holds(zip, at, listed->entry.bytes)) return damaged(err);
    *content = (td_str){zip.ptr + at, listed->entry.bytes};
    return true;
}

bool td_zip_find(td_str zip, td_str name, td_str *content, td_error *err) {
    *content = (td_str){0};
    end_record end;
    if (!read_record(zip, zip.len - sizeof end, END_MAGIC, &end, sizeof end)) return damaged(err);
    size_t at = end.directory_at;
    for (unsigned i = 0; i < end.count; i++) {
        listed_record listed;
        if (!read_record(zip, at, LISTED_MAGIC, &listed, sizeof listed) ||
            !holds(zip, at + sizeof listed, listed.entry.name_bytes))
            return damaged(err);
        td_str path = {zip.ptr + at + sizeof listed, listed.entry.name_bytes};
        at += sizeof listed + path.len + listed.entry.extra_bytes + listed.comment_bytes;
        td_str_cut(&path, '/');
        if (td_str_eq(path, name)) return read_content(zip, &listed, content, err);
    }
    return true;
}

void td_zip_write(td_writer *w, const td_pair *entries, size_t count) {
    size_t start = td_writer_bytes(w);
    td_buf directory = {0};
    for (const td_pair *e = entries; e < entries + count; e++) {
        entry_fields fields = {
            .version_needed = VERSION,
            .date = FIRST_DATE,
            .crc = (uint32_t)crc32_z(0, (const Bytef *)e->value.ptr, e->value.len),
            .stored_bytes = (uint32_t)e->value.len,
            .bytes = (uint32_t)e->value.len,
            .name_bytes = (uint16_t)e->name.len,
        };
        listed_record listed = {.magic = LISTED_MAGIC,
                                .version = VERSION,
                                .entry = fields,
                                .local_at = (uint32_t)(td_writer_bytes(w) - start)};
        td_buf_add(&directory, &listed, sizeof listed);
        td_buf_add_str(&directory, e->name);
        td_writer_add(w, &(local_record){LOCAL_MAGIC, fields}, sizeof(local_record));
        td_writer_add(w, e->name.ptr, e->name.len);
        td_writer_add(w, e->value.ptr, e->value.len);
    }
    end_record end = {.magic = END_MAGIC,
                      .count_here = (uint16_t)count,
                      .count = (uint16_t)count,
                      .directory_bytes = (uint32_t)directory.len,
                      .directory_at = (uint32_t)(td_writer_bytes(w) - start)};
    td_writer_add(w, directory.ptr, directory.len);
    td_writer_add(w, &end, sizeof end);
    td_buf_fini(&directory);
}
