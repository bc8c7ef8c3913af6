/* For LD_PRELOAD: lists the calls that change files, and sends SIGKILL just before a chosen one.
 *
 *   KILLER_ROOT      only calls on paths below it count, and none on a log
 *   KILLER_JOURNAL   gets a record a call, from every process: thread, call, path, other path
 *   KILLER_AT        the call, from 1, before which the leader of the session is killed
 *   KILLER_PLAIN     if set, O_TMPFILE is refused, as NFS does
 *   KILLER_SHARED    the type, in decimal, that every file system says it has */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { PATH_BYTES = 1000, RECORD_BYTES = 2048 };

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* A sanitizer makes its report folder before the string functions that it replaces can run. */
static bool has_started;

__attribute__((constructor)) static void start(void) {
    has_started = true;
}

/* A NULL `name` stands for `fd` itself. */
static void resolve(int fd, const char *name, char path[PATH_BYTES]) {
    static const char own[] = "/proc/self/fd/";
    if (name && strncmp(name, own, strlen(own)) == 0) {
        fd = (int)strtol(name + strlen(own), NULL, 10);
        name = NULL;
    }
    char link[32] = "/proc/self/cwd", folder[PATH_BYTES / 2] = "";
    if (fd != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    bool is_relative = !name || *name != '/';
    if (is_relative && readlink(link, folder, sizeof folder - 1) < 0) name = "";
    snprintf(path, PATH_BYTES, "%s%s%s", folder, name && is_relative ? "/" : "", name ? name : "");
}

static void note_two(const char *call, int fd, const char *name, int to_fd, const char *to_name) {
    if (!has_started) return;
    const char *root = getenv("KILLER_ROOT"), *at = getenv("KILLER_AT");
    char path[PATH_BYTES], to[PATH_BYTES] = "", record[RECORD_BYTES] = "";
    resolve(fd, name, path);
    if (!root || strncmp(path, root, strlen(root)) != 0 || strstr(path + strlen(root), ".log"))
        return;
    if (to_name) resolve(to_fd, to_name, to);
    snprintf(record, sizeof record, "%d\t%s\t%s\t%s", gettid(), call, path, to);
    int journal = REAL(open)(getenv("KILLER_JOURNAL"), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (REAL(write)(journal, record, sizeof record) != sizeof record) abort();
    long number = lseek(journal, 0, SEEK_CUR) / RECORD_BYTES;
    close(journal);
    if (!at || number != strtol(at, NULL, 10)) return;
    kill(getsid(0), SIGKILL);
    for (;;) pause(); /* a helper must be ended by its server's death */
}

static void note(const char *call, int fd, const char *name) {
    note_two(call, fd, name, 0, NULL);
}

static int open_noted(int fd, const char *name, int flags, va_list args) {
    bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = is_nameless || flags & O_CREAT ? va_arg(args, mode_t) : 0;
    if (is_nameless && getenv("KILLER_PLAIN")) {
        errno = EOPNOTSUPP;
        return -1;
    }
    if (is_nameless || flags & (O_CREAT | O_TRUNC)) note("create", fd, name);
    return REAL(openat)(fd, name, flags, mode);
}

#define OPEN(function, fd, ...)                         \
    int function(__VA_ARGS__, int flags, ...) {         \
        va_list args;                                   \
        va_start(args, flags);                          \
        int result = open_noted(fd, name, flags, args); \
        va_end(args);                                   \
        return result;                                  \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own */
#define WRAP(type, function, parameters, arguments, noting) \
    type function parameters {                              \
        noting;                                             \
        return REAL(function) arguments;                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define CWD AT_FDCWD

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
// clang-format off
OPEN(open, CWD, const char *name)
OPEN(open64, CWD, const char *name)
OPEN(openat, fd, int fd, const char *name)
OPEN(openat64, fd, int fd, const char *name)
WRAP(ssize_t, write, (int f, const void *b, size_t n), (f, b, n), note("write", f, NULL))
WRAP(ssize_t, pwrite, (int f, const void *b, size_t n, off_t o), (f, b, n, o), note("write", f, NULL))
WRAP(int, ftruncate, (int f, off_t n), (f, n), note("write", f, NULL))
WRAP(int, fsync, (int f), (f), note("fsync", f, NULL))
WRAP(int, syncfs, (int f), (f), note("syncfs", f, NULL))
WRAP(int, flock, (int f, int how), (f, how), note("lock", f, NULL))
WRAP(int, mkdir, (const char *p, mode_t m), (p, m), note("mkdir", CWD, p))
WRAP(int, mkdirat, (int f, const char *p, mode_t m), (f, p, m), note("mkdir", f, p))
WRAP(char *, mkdtemp, (char *p), (p), note("mkdir", CWD, p))
WRAP(int, mkostemp, (char *p, int flags), (p, flags), note("create", CWD, p))
WRAP(int, symlink, (const char *t, const char *p), (t, p), note_two("name", CWD, p, CWD, p))
WRAP(int, linkat, (int f, const char *p, int g, const char *q, int flags), (f, p, g, q, flags),
     note_two("name", f, p, g, q))
WRAP(int, rename, (const char *p, const char *q), (p, q), note_two("name", CWD, p, CWD, q))
WRAP(int, renameat2, (int f, const char *p, int g, const char *q, unsigned flags),
     (f, p, g, q, flags), note_two("name", f, p, g, q))
WRAP(int, unlink, (const char *p), (p), note("remove", CWD, p))
WRAP(int, unlinkat, (int f, const char *p, int flags), (f, p, flags), note("remove", f, p))
WRAP(int, remove, (const char *p), (p), note("remove", CWD, p))
WRAP(int, rmdir, (const char *p), (p), note("remove", CWD, p))
// clang-format on

int fstatfs(int fd, struct statfs *info) {
    int result = REAL(fstatfs)(fd, info);
    const char *type = getenv("KILLER_SHARED");
    if (type) info->f_type = strtol(type, NULL, 10);
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
