#include "archive/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/stored_zip.h"
#include "base/bar.h"
#include "base/fs.h"

enum { BLOCK_BYTES = 256 * 1024 };

static const struct {
    int format, filter;
    const char *options;
} encodings[] = {
    [TD_PACK_ZIP] = {ARCHIVE_FORMAT_ZIP, ARCHIVE_FILTER_NONE, "zip:compression=deflate"},
    [TD_PACK_TGZ] = {ARCHIVE_FORMAT_TAR_PAX_RESTRICTED, ARCHIVE_FILTER_GZIP, "gzip:!timestamp"},
};

typedef struct {
    const td_pack_args *args;
    const char *root; /* before each member's name, or NULL */
    struct archive *archive;
    td_stored_zip *stored; /* in place of `archive`, or NULL */
    int fd, output_errno;
    bool abandoned;
    char *block;
    td_bar bar;
    uint64_t packed_bytes, total_bytes;
    td_error *err;
} packer;

static bool fail_system(packer *p) {
    return td_fail(p->err, TD_INTERNAL, "%s", strerror(errno));
}

static bool fail_write(packer *p) {
    int number = archive_errno(p->archive);
    const char *cause = number > 0 ? strerror(number) : archive_error_string(p->archive);
    return td_fail(p->err, TD_INTERNAL, "%s", cause ? cause : "the write failed");
}

static bool fail_read(packer *p, const char *path) {
    return td_fail(p->err, TD_INVALID, "cannot read %s: %s", path, strerror(errno));
}

static bool may_go_on(packer *p) {
    if (atomic_load(p->args->cancelled)) return td_fail(p->err, TD_UNAVAILABLE, "interrupted");
    return !p->output_errno || td_fail(p->err, TD_INTERNAL, "%s", strerror(p->output_errno));
}

static bool write_header(packer *p, const char *name, int64_t bytes, bool executable) {
    if (!may_go_on(p)) return false;
    unsigned mode = AE_IFREG | (executable ? 0755U : 0644U);
    if (p->stored)
        return td_stored_zip_begin(p->stored, name, (uint64_t)bytes, mode) || fail_system(p);
    char *path = p->root ? td_format("%s/%s", p->root, name) : td_strdup(name);
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, path);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_size(entry, bytes);
    archive_entry_set_mtime(entry, p->args->time, 0);
    bool ok = archive_write_header(p->archive, entry) == ARCHIVE_OK || fail_write(p);
    archive_entry_free(entry);
    free(path);
    return ok;
}

static bool write_data(packer *p, const char *data, size_t bytes) {
    if (!may_go_on(p)) return false;
    td_bar_set(&p->bar, p->packed_bytes += bytes, p->total_bytes);
    if (p->stored) return td_stored_zip_write(p->stored, data, bytes) || fail_system(p);
    return archive_write_data(p->archive, data, bytes) == (la_ssize_t)bytes || fail_write(p);
}

static bool end_member(packer *p) {
    if (p->stored) return td_stored_zip_end(p->stored) || fail_system(p);
    return archive_write_finish_entry(p->archive) == ARCHIVE_OK || fail_write(p);
}

static bool write_file(packer *p, const td_member *m) {
    FILE *file = fopen(m->source, "rbe");
    if (!file) return fail_read(p, m->source);
    struct stat info = {0};
    bool ok = (fstat(fileno(file), &info) == 0 || fail_read(p, m->source)) &&
              write_header(p, m->name, info.st_size, info.st_mode & S_IXUSR);
    /* fread fills each block, so that deflate's output does not depend on how reads fall. */
    int64_t left = info.st_size;
    for (size_t n; ok && left >= 0 && (n = fread(p->block, 1, BLOCK_BYTES, file)) > 0;) {
        left -= (int64_t)n;
        ok = left < 0 || write_data(p, p->block, n);
    }
    if (ok && ferror(file)) ok = fail_read(p, m->source);
    if (ok && left != 0)
        ok = td_fail(p->err, TD_INVALID, "%s changed while it was read; try again", m->source);
    fclose(file);
    return ok;
}

static bool write_members(packer *p, const td_contents *contents) {
    for (size_t i = 0; i < contents->count; i++) {
        const td_member *m = &contents->members[i];
        bool ok = m->source ? write_file(p, m)
                            : write_header(p, m->name, (int64_t)m->text.len, false) &&
                                  write_data(p, m->text.ptr, m->text.len);
        if (!ok || !end_member(p)) return false;
    }
    if (p->stored) return td_stored_zip_finish(p->stored) || fail_system(p);
    return archive_write_close(p->archive) == ARCHIVE_OK || fail_write(p);
}

static bool pack_folder(packer *p, const td_contents *contents, const char *path) {
    if (mkdir(path, 0777) != 0) return fail_system(p);
    /* The files get the present time: Python trusts cached bytecode whose source has the same
     * time and size, and a folder is served in place. */
    p->archive = archive_write_disk_new();
    p->root = path;
    bool ok = write_members(p, contents);
    archive_write_free(p->archive);
    return ok;
}

static bool pack_stored(packer *p, const td_contents *contents) {
    td_stored_zip zip = {.fd = p->fd, .time = p->args->time};
    p->stored = &zip;
    bool ok = write_members(p, contents);
    p->stored = NULL;
    td_stored_zip_fini(&zip);
    return ok;
}

/* libarchive's zip writer leaks its compressor after a failed write, so it is not told of one. */
static la_ssize_t on_output(struct archive *a, void *data, const void *bytes, size_t len) {
    (void)a;
    packer *p = data;
    if (p->abandoned) return -1;
    ssize_t n = p->output_errno ? -1 : write(p->fd, bytes, len);
    if (n < 0 && !p->output_errno) p->output_errno = errno;
    return n < 0 ? (la_ssize_t)len : n;
}

static bool pack_compressed(packer *p, const td_contents *contents) {
    td_pack_format format = p->args->format;
    struct archive *a = p->archive = archive_write_new();
    p->root = format == TD_PACK_TGZ ? p->args->wrapper : NULL;
    bool ok = (archive_write_set_format(a, encodings[format].format) == ARCHIVE_OK &&
               archive_write_add_filter(a, encodings[format].filter) == ARCHIVE_OK &&
               archive_write_set_options(a, encodings[format].options) == ARCHIVE_OK &&
               archive_write_set_bytes_in_last_block(a, 1) == ARCHIVE_OK &&
               archive_write_open(a, p, NULL, on_output, NULL) == ARCHIVE_OK) ||
              fail_write(p);
    ok = ok && write_members(p, contents) && may_go_on(p);
    /* Closing a tar pads its unfinished member to its full size, which may be gigabytes, unless a
     * write fails first. */
    p->abandoned = !ok && format == TD_PACK_TGZ;
    archive_write_free(a);
    return ok;
}

static bool pack_file(packer *p, const td_contents *contents, const char *path) {
    p->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (p->fd < 0) return fail_system(p);
    bool ok = p->args->format == TD_PACK_ZIP_STORE ? pack_stored(p, contents)
                                                   : pack_compressed(p, contents);
    ok = ok && (fsync(p->fd) == 0 || fail_system(p));
    close(p->fd);
    return ok;
}

static void begin_bar(packer *p, const td_contents *contents) {
    for (size_t i = 0; i < contents->count; i++) {
        const td_member *m = &contents->members[i];
        struct stat info;
        p->total_bytes +=
            m->source && stat(m->source, &info) == 0 ? (uint64_t)info.st_size : m->text.len;
    }
    td_bar_begin(&p->bar, TD_BAR_BYTES, "Packing %.*s", TD_STR_ARG(td_base_name(contents->target)));
}

bool td_pack(const td_contents *contents, const char *path, const td_pack_args *args,
             td_error *err) {
    packer p = {.args = args, .block = td_malloc(BLOCK_BYTES), .err = err};
    if (td_bars_enabled()) begin_bar(&p, contents);
    bool ok = args->format == TD_PACK_FOLDER ? pack_folder(&p, contents, path)
                                             : pack_file(&p, contents, path);
    td_bar_end(&p.bar);
    free(p.block);
    return ok;
}
