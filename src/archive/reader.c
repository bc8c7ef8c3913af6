#include "archive/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/sniff.h"

enum {
    BLOCK_BYTES = 256 * 1024,
    MAX_HEADER_BYTES = 4 << 20,
    MAX_RECORD_BYTES = 512,       /* of a zip's directory, on average */
    MAX_PADDING_BYTES = 64 << 20, /* after the end of a compressed tar */
    TAR_BLOCK_BYTES = 512,
};

static bool has_format(const td_reader *r, int format) {
    return (archive_format(r->archive) & ARCHIVE_FORMAT_BASE_MASK) == format;
}

static bool fail_damaged(td_reader *r, const char *cause) {
    if (r->failed) return false;
    r->failed = true;
    const char *verdict = td_sniff_file(r->path, TD_SNIFF_ALL);
    if (verdict) return td_fail(r->err, TD_INVALID_MODEL, "%s %s", r->path, verdict);
    /* Asked of a file whose format it did not find, libarchive crashes. */
    if (has_format(r, ARCHIVE_FORMAT_ZIP) && archive_read_has_encrypted_entries(r->archive) > 0)
        return td_fail(r->err, TD_INVALID_MODEL, "%s has a password; zip it again without one",
                       r->path);
    if (strstr(td_str_of(archive_format_name(r->archive)).ptr, "deflation-64"))
        return td_fail(r->err, TD_INVALID_MODEL,
                       "%s is compressed with Deflate64, as Windows Explorer does for large files; "
                       "pack it with torch-model-archiver, or with tar -czf",
                       r->path);
    if (!cause) cause = archive_error_string(r->archive);
    return td_fail(r->err, TD_INVALID_MODEL,
                   "%s is damaged, cut short, or no zip or tar.gz archive (%s); copy or build it "
                   "again. An ONNX model's name must end in .onnx",
                   r->path, cause ? cause : "unreadable data");
}

static bool fail_entries(td_reader *r) {
    r->failed = true;
    return td_fail(r->err, TD_INVALID_MODEL,
                   "%s has more files and folders than max_unpacked_files, %" PRIu64, r->path,
                   r->max_entries);
}

static bool may_go_on(td_reader *r) {
    if (!r->failed && atomic_load(r->cancelled))
        r->failed = !td_fail(r->err, TD_UNAVAILABLE, "unpacking %s was stopped", r->path);
    return !r->failed;
}

static ssize_t read_block(td_reader *r) {
    if (!may_go_on(r)) return -1;
    if (!r->gzip) {
        ssize_t n = TEMP_FAILURE_RETRY(read(r->fd, r->block, BLOCK_BYTES));
        if (n < 0) fail_damaged(r, strerror(errno));
        return n;
    }
    int n = gzread(r->gzip, r->block, BLOCK_BYTES), code = Z_OK;
    gzerror(r->gzip, &code); /* a stream that is cut short shows only here */
    if (code == Z_OK) return n;
    fail_damaged(r, code == Z_ERRNO       ? strerror(errno)
                    : code == Z_BUF_ERROR ? "its gzip data ends early"
                                          : "its gzip data or checksum is wrong");
    return -1;
}

/* libarchive goes by a zip's records, and not by the count that its last one states. */
static uint64_t count_records(const char *bytes, size_t len) {
    static const char mark[] = {'P', 'K', 1, 2};
    uint64_t count = 0;
    for (const char *end = bytes + len;
         (bytes = memmem(bytes, (size_t)(end - bytes), mark, sizeof mark)); bytes += sizeof mark)
        count++;
    return count;
}

static bool check_header(td_reader *r, size_t len) {
    r->header_bytes += len;
    bool is_directory = r->entries == 0 && has_format(r, ARCHIVE_FORMAT_ZIP);
    if (is_directory) r->records += count_records(r->block, len);
    /* A block may be read twice, or hold a stored zip's records: the exact count comes later. */
    if (r->records > r->max_entries + BLOCK_BYTES / 8) return fail_entries(r);
    if (r->header_bytes <= MAX_HEADER_BYTES + r->records * MAX_RECORD_BYTES) return true;
    r->failed = true;
    return td_fail(r->err, TD_INVALID_MODEL,
                   "%s has an entry whose header is over the limit of %d MiB", r->path,
                   MAX_HEADER_BYTES >> 20);
}

static la_ssize_t on_read(struct archive *a, void *data, const void **bytes) {
    (void)a;
    td_reader *r = data;
    *bytes = r->block;
    ssize_t n = read_block(r);
    /* A zip's directory, which is read first, lies at its end. */
    if (td_bars_enabled() && !r->in_header)
        td_bar_set(&r->bar, (uint64_t)lseek(r->fd, 0, SEEK_CUR), r->file_bytes);
    return n < 0 || (r->in_header && !check_header(r, (size_t)n)) ? ARCHIVE_FATAL : n;
}

static la_int64_t on_seek(struct archive *a, void *data, la_int64_t offset, int whence) {
    (void)a;
    off_t at = lseek(((td_reader *)data)->fd, offset, whence);
    return at < 0 ? ARCHIVE_FATAL : at;
}

/* With 0, libarchive reads the bytes instead. */
static la_int64_t on_skip(struct archive *a, void *data, la_int64_t bytes) {
    return on_seek(a, data, bytes, SEEK_CUR) < 0 ? 0 : bytes;
}

static bool is_gzip(int fd) {
    char start[2];
    return pread(fd, start, sizeof start, 0) == sizeof start && memcmp(start, "\x1f\x8b", 2) == 0;
}

bool td_reader_open(td_reader *r, const char *path, const td_unpack_limits *limits, td_error *err) {
    *r = (td_reader){.path = path,
                     .archive = archive_read_new(),
                     .block = td_malloc(BLOCK_BYTES),
                     .cancelled = limits->cancelled,
                     .max_entries =
                         limits->max_entries ? limits->max_entries : TD_UNPACK_MAX_ENTRIES,
                     .in_header = true,
                     .err = err};
    r->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (r->fd < 0 || !r->archive || (is_gzip(r->fd) && !(r->gzip = gzdopen(r->fd, "rb"))))
        return td_fail(err, TD_INTERNAL, "cannot open %s: %s", path, strerror(errno));
    struct stat info;
    if (fstat(r->fd, &info) == 0) r->file_bytes = (uint64_t)info.st_size;
    td_bar_begin(&r->bar, TD_BAR_BYTES, "Unpacking %.*s", TD_STR_ARG(td_base_name(path)));
    archive_read_support_format_tar(r->archive);
    if (r->gzip) {
        gzbuffer(r->gzip, BLOCK_BYTES / 2);
    } else {
        /* Through its directory only: as a stream, a zip cut between two entries looks whole. */
        archive_read_support_format_zip_seekable(r->archive);
        archive_read_set_seek_callback(r->archive, on_seek);
    }
    return archive_read_open2(r->archive, r, NULL, on_read, r->gzip ? NULL : on_skip, NULL) ==
               ARCHIVE_OK ||
           fail_damaged(r, NULL);
}

bool td_reader_count(td_reader *r) {
    return ++r->entries <= r->max_entries || fail_entries(r);
}

/* libarchive takes the end of the file for that of a tar, and stops before a gzip's checksum. */
static bool check_end(td_reader *r) {
    if (!has_format(r, ARCHIVE_FORMAT_TAR)) return true;
    if (!r->gzip)
        return archive_filter_bytes(r->archive, 0) - archive_read_header_position(r->archive) >=
                   TAR_BLOCK_BYTES ||
               fail_damaged(r, "it lacks a tar's end mark");
    for (ssize_t left = MAX_PADDING_BYTES, n; left >= 0; left -= n)
        if ((n = read_block(r)) <= 0) return n == 0;
    return fail_damaged(r, "it goes on after the tar's end mark");
}

bool td_reader_next(td_reader *r, struct archive_entry **entry) {
    r->in_header = true;
    int status = archive_read_next_header(r->archive, entry);
    r->in_header = false;
    r->header_bytes = r->records = 0;
    if (!may_go_on(r)) return false;
    if (status == ARCHIVE_EOF) {
        *entry = NULL;
        return check_end(r);
    }
    /* A warning is of a name or an attribute. ARCHIVE_RETRY would pass over a damaged header. */
    return status == ARCHIVE_OK || status == ARCHIVE_WARN ? td_reader_count(r)
                                                          : fail_damaged(r, NULL);
}

ssize_t td_reader_data(td_reader *r, char *bytes, size_t room) {
    la_ssize_t n = archive_read_data(r->archive, bytes, room);
    if (n >= 0 && may_go_on(r)) return n;
    fail_damaged(r, NULL); /* a wrong checksum is only ARCHIVE_WARN */
    return -1;
}

bool td_reader_skip(td_reader *r) {
    return archive_read_data_skip(r->archive) == ARCHIVE_OK || fail_damaged(r, NULL);
}

void td_reader_fini(td_reader *r) {
    td_bar_end(&r->bar);
    archive_read_free(r->archive);
    free(r->block);
    if (r->gzip) {
        gzclose(r->gzip);
    } else if (r->fd >= 0) {
        close(r->fd);
    }
}
