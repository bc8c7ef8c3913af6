#include "archive/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"

enum { BLOCK_BYTES = 256 * 1024 };

typedef struct {
    const char *path, *dir;
    const td_unpack_limits *limits;
    struct archive *archive;
    int dir_fd;
    char *block;
    uint64_t bytes;
    td_error *err;
} unpacker;

static bool fail_damaged(unpacker *u) {
    const char *cause = archive_error_string(u->archive);
    return td_fail(u->err, TD_INVALID_MODEL,
                   "%s is damaged, cut short, or no zip or tar.gz archive (%s); copy or build it "
                   "again. An ONNX model's name must end in .onnx",
                   u->path, cause ? cause : "unreadable data");
}

static bool fail_write(unpacker *u, const char *name) {
    return td_fail(u->err, TD_INTERNAL, "cannot write %s/%s: %s", u->dir, name, strerror(errno));
}

/* No link is ever made, so a relative name with no ".." cannot lead out of the folder. */
static bool check_name(unpacker *u, const char *name) {
    bool inside = name && name[0] != '/';
    for (td_str rest = td_str_of(name); inside && rest.len;)
        inside = !td_str_is(td_str_cut(&rest, '/'), "..");
    if (!name)
        return td_fail(u->err, TD_INVALID_MODEL, "%s has an entry whose name is not UTF-8",
                       u->path);
    return inside ||
           td_fail(u->err, TD_INVALID_MODEL,
                   "%s has the entry '%s', which points outside the model's folder", u->path, name);
}

static bool make_parents(unpacker *u, const char *name) {
    char *path = td_strdup(name);
    bool ok = true;
    for (char *slash = strchr(path, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        ok = mkdirat(u->dir_fd, path, 0755) == 0 || errno == EEXIST || fail_write(u, path);
        *slash = '/';
    }
    free(path);
    return ok;
}

static bool copy_data(unpacker *u, int fd, const char *name) {
    for (;;) {
        if (atomic_load(u->limits->cancelled))
            return td_fail(u->err, TD_UNAVAILABLE, "unpacking %s was stopped", u->path);
        la_ssize_t n = archive_read_data(u->archive, u->block, BLOCK_BYTES);
        if (n <= 0) return n == 0 || fail_damaged(u);
        u->bytes += (uint64_t)n;
        if (u->bytes > u->limits->max_bytes)
            return td_fail(u->err, TD_INVALID_MODEL,
                           "%s unpacks to more than max_unpacked_size, %" PRIu64 " bytes", u->path,
                           u->limits->max_bytes);
        for (ssize_t done = 0, wrote = 0; done < n; done += wrote) {
            wrote = write(fd, u->block + done, (size_t)(n - done));
            if (wrote < 0) return fail_write(u, name);
        }
    }
}

static bool unpack_entry(unpacker *u, struct archive_entry *entry) {
    const char *name = archive_entry_pathname(entry), *twin = archive_entry_hardlink(entry);
    if (!check_name(u, name) || !make_parents(u, name)) return false;
    if (twin)
        return check_name(u, twin) &&
               (linkat(u->dir_fd, twin, u->dir_fd, name, 0) == 0 || fail_write(u, name));
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return mkdirat(u->dir_fd, name, 0755) == 0 || errno == EEXIST || fail_write(u, name);
    if (archive_entry_filetype(entry) != AE_IFREG) {
        td_log(TD_WARN, "%s: '%s' is left out, as it is a link or a device; pack the file itself",
               u->path, name);
        return true;
    }
    mode_t mode = archive_entry_perm(entry) & S_IXUSR ? 0755 : 0644;
    int fd = openat(u->dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0) return fail_write(u, name);
    bool skipped = u->limits->skim && archive_entry_size(entry) > TD_MAX_TEXT_FILE_BYTES;
    bool ok = skipped || copy_data(u, fd, name);
    if (close(fd) != 0 && ok) return fail_write(u, name);
    return ok;
}

static bool unpack_entries(unpacker *u) {
    for (size_t count = 0;; count++) {
        struct archive_entry *entry = NULL;
        int status = archive_read_next_header(u->archive, &entry);
        if (status == ARCHIVE_EOF)
            return count > 0 || td_fail(u->err, TD_INVALID_MODEL, "%s holds no files", u->path);
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return fail_damaged(u);
        if (count == TD_UNPACK_MAX_ENTRIES)
            return td_fail(u->err, TD_INVALID_MODEL, "%s has over the limit of %d entries", u->path,
                           TD_UNPACK_MAX_ENTRIES);
        if (!unpack_entry(u, entry)) return false;
    }
}

bool td_unpack(const char *archive_path, const char *dir, const td_unpack_limits *limits,
               td_error *err) {
    int fd = open(archive_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return td_fail(err, TD_INTERNAL, "cannot open %s: %s", archive_path, strerror(errno));
    unpacker u = {.path = archive_path,
                  .dir = dir,
                  .limits = limits,
                  .archive = archive_read_new(),
                  .block = td_malloc(BLOCK_BYTES),
                  .err = err};
    /* Through its directory only: read as a stream, a zip cut between two entries looks whole. */
    archive_read_support_format_zip_seekable(u.archive);
    archive_read_support_format_tar(u.archive);
    archive_read_support_filter_gzip(u.archive);

    u.dir_fd = open(dir, O_DIRECTORY | O_RDONLY | O_CLOEXEC);
    bool ok = u.dir_fd >= 0 || fail_write(&u, ".");
    ok = ok && (archive_read_open_fd(u.archive, fd, BLOCK_BYTES) == ARCHIVE_OK || fail_damaged(&u));
    ok = ok && unpack_entries(&u);

    archive_read_free(u.archive);
    free(u.block);
    if (u.dir_fd >= 0) close(u.dir_fd);
    close(fd);
    return ok;
}
