#include "archive/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/names.h"
#include "archive/reader.h"
#include "base/fs.h"
#include "base/log.h"

enum { BLOCK_BYTES = 256 * 1024, MAX_WARNINGS = 10 };

typedef struct {
    const char *path, *dir;
    const td_unpack_limits *limits;
    td_reader reader;
    int dir_fd;
    char *block;
    uint64_t bytes;
    unsigned left_out;
    td_error *err;
} unpacker;

static bool fail_write(unpacker *u, const char *name) {
    if (errno == EEXIST || errno == EISDIR || errno == ENOTDIR)
        return td_fail(u->err, TD_INVALID_MODEL,
                       "%s has the entry '%s', but a part of that is both a file and a folder",
                       u->path, name);
    return td_fail(u->err, errno == ENAMETOOLONG ? TD_INVALID_MODEL : TD_INTERNAL,
                   "cannot write %s/%s: %s", u->dir, name, strerror(errno));
}

static bool check_room(unpacker *u, uint64_t bytes) {
    return bytes <= u->limits->max_bytes - u->bytes ||
           td_fail(u->err, TD_INVALID_MODEL,
                   "%s unpacks to more than max_unpacked_size, %" PRIu64 " bytes", u->path,
                   u->limits->max_bytes);
}

static bool stays_inside(const char *path) {
    if (*path == '/' || *path == '\\') return false;
    for (size_t len; *path; path += len + (path[len] != '\0')) {
        len = strcspn(path, "/\\");
        if (td_str_is((td_str){path, len}, "..")) return false;
    }
    return true;
}

/* No symbolic link is ever made, so a relative name with no ".." cannot lead out of the folder. */
static bool check_name(unpacker *u, const char *name) {
    if (!name || !*name)
        return td_fail(u->err, TD_INVALID_MODEL, "%s has an entry whose name is %s", u->path,
                       name ? "empty" : "not UTF-8");
    if (strlen(name) > TD_UNPACK_MAX_NAME_BYTES)
        return td_fail(u->err, TD_INVALID_MODEL,
                       "%s has the entry '%.60s...', whose name is over the limit of %d bytes",
                       u->path, name, TD_UNPACK_MAX_NAME_BYTES);
    return stays_inside(name) ||
           td_fail(u->err, TD_INVALID_MODEL,
                   "%s has the entry '%s', which points outside the model's folder", u->path, name);
}

/* A folder that no entry names counts as one. */
static bool make_parents(unpacker *u, const char *name) {
    char *path = td_strdup(name);
    bool ok = true;
    for (char *slash = strchr(path, '/'); ok && slash && slash[1]; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        ok = mkdirat(u->dir_fd, path, 0755) == 0 ? td_reader_count(&u->reader)
                                                 : errno == EEXIST || fail_write(u, name);
        *slash = '/';
    }
    free(path);
    return ok;
}

/* An entry may be longer than its header says. */
static bool copy_data(unpacker *u, int fd, const char *name, uint64_t stated_bytes) {
    uint64_t start = u->bytes;
    for (ssize_t n; (n = td_reader_data(&u->reader, u->block, BLOCK_BYTES)) != 0;) {
        if (n < 0 || !check_room(u, (uint64_t)n)) return false;
        u->bytes += (uint64_t)n;
        if (td_write_all(fd, (td_str){u->block, (size_t)n}) < (size_t)n) return fail_write(u, name);
    }
    if (u->bytes - start >= stated_bytes) return true;
    /* libarchive fills a sparse file's holes, but may miss one at its end. */
    u->bytes = start + stated_bytes;
    return ftruncate(fd, (off_t)stated_bytes) == 0 || fail_write(u, name);
}

static bool skip_data(unpacker *u, uint64_t stated_bytes) {
    u->bytes += stated_bytes;
    return td_reader_skip(&u->reader);
}

static bool make_file(unpacker *u, struct archive_entry *entry, const char *name, uint64_t bytes) {
    mode_t mode = archive_entry_perm(entry) & S_IXUSR ? 0755 : 0644;
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int fd = openat(u->dir_fd, name, flags, mode);
    /* The later of two entries wins, and a hard link to the earlier keeps its content. */
    if (fd < 0 && errno == EEXIST && unlinkat(u->dir_fd, name, 0) == 0)
        fd = openat(u->dir_fd, name, flags, mode);
    if (fd < 0) return fail_write(u, name);
    bool ok = u->limits->skim && bytes > TD_MAX_TEXT_FILE_BYTES ? skip_data(u, bytes)
                                                                : copy_data(u, fd, name, bytes);
    if (close(fd) != 0 && ok) return fail_write(u, name);
    return ok;
}

static void leave_out(unpacker *u, const char *name) {
    if (++u->left_out <= MAX_WARNINGS)
        td_log(TD_WARN, "%s: '%s' is left out, as it is a link or a device; pack the file itself%s",
               u->path, name, u->left_out == MAX_WARNINGS ? ". No more are reported" : "");
}

static bool make_twin(unpacker *u, const char *name, const char *twin) {
    if (!check_name(u, twin)) return false;
    /* tar links a file that it is given twice to itself. */
    if (strcmp(name, twin) == 0) return true;
    unlinkat(u->dir_fd, name, 0);
    if (linkat(u->dir_fd, twin, u->dir_fd, name, 0) == 0) return true;
    struct stat info;
    int cause = errno;
    if (fstatat(u->dir_fd, twin, &info, 0) != 0 || !S_ISREG(info.st_mode))
        return td_fail(u->err, TD_INVALID_MODEL,
                       "%s has '%s' as a link to '%s', which is no file that comes before it",
                       u->path, name, twin);
    errno = cause;
    return fail_write(u, name);
}

static bool unpack_named(unpacker *u, struct archive_entry *entry, const char *name,
                         const char *twin) {
    uint64_t bytes = (uint64_t)archive_entry_size(entry);
    if (!check_name(u, name) || !check_room(u, bytes)) return false;
    if (td_is_desktop_litter(name)) return skip_data(u, bytes);
    if (!make_parents(u, name)) return false;
    unsigned type = td_str_ends_i(td_str_of(name), "/") ? AE_IFDIR : archive_entry_filetype(entry);
    if (twin) {
        if (!make_twin(u, name, twin)) return false;
    } else if (type == AE_IFREG) {
        return make_file(u, entry, name, bytes);
    } else if (type != AE_IFDIR) {
        leave_out(u, name);
    } else if (mkdirat(u->dir_fd, name, 0755) != 0 && errno != EEXIST) {
        return fail_write(u, name);
    }
    return skip_data(u, bytes);
}

static bool unpack_entry(unpacker *u, struct archive_entry *entry) {
    char *name = td_plain_name(archive_entry_pathname(entry));
    char *twin = td_plain_name(archive_entry_hardlink(entry));
    bool ok = unpack_named(u, entry, name, twin);
    free(name);
    free(twin);
    return ok;
}

static bool unpack_entries(unpacker *u) {
    for (struct archive_entry *entry = NULL; td_reader_next(&u->reader, &entry);) {
        if (!entry)
            return u->reader.entries > 0 ||
                   td_fail(u->err, TD_INVALID_MODEL, "%s holds no files", u->path);
        if (!unpack_entry(u, entry)) break;
    }
    return false;
}

bool td_unpack(const char *archive_path, const char *dir, const td_unpack_limits *limits,
               td_error *err) {
    unpacker u = {.path = archive_path,
                  .dir = dir,
                  .limits = limits,
                  .dir_fd = -1,
                  .block = td_malloc(BLOCK_BYTES),
                  .err = err};
    bool ok = td_reader_open(&u.reader, archive_path, limits, err);
    if (ok) u.dir_fd = open(dir, O_DIRECTORY | O_RDONLY | O_CLOEXEC);
    ok = ok && (u.dir_fd >= 0 || fail_write(&u, ".")) && unpack_entries(&u);
    td_reader_fini(&u.reader);
    free(u.block);
    if (u.dir_fd >= 0) close(u.dir_fd);
    return ok;
}
