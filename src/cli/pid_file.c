#include "cli/pid_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "model/host.h"

static char *pid_path(void) {
    return td_format("%s/.model_server.pid", td_temp_dir());
}

static td_str read_start(int fd, char *bytes, size_t room) {
    ssize_t len = pread(fd, bytes, room, 0);
    return (td_str){bytes, len > 0 ? (size_t)len : 0};
}

/* The original takes no lock, and may still run when its command is replaced. It knows its server
 * by the command line, which is empty once that has exited. */
static pid_t original_in(int pid_fd) {
    char bytes[32768];
    int64_t pid = 0;
    if (!td_str_to_int(td_str_trim(read_start(pid_fd, bytes, 16)), &pid) || pid <= 0) return 0;
    char *path = td_format("/proc/%" PRId64 "/cmdline", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    if (fd < 0) return 0;
    td_str args = read_start(fd, bytes, sizeof bytes);
    close(fd);
    while (args.len)
        if (td_str_is(td_str_cut(&args, '\0'), TD_TORCHSERVE_MAIN_CLASS)) return (pid_t)pid;
    return 0;
}

static bool fail_running(td_error *err) {
    return td_fail(err, TD_CONFLICT,
                   "TorchServe is already running, please use torchd --stop to stop it, or give "
                   "this one another TMPDIR.");
}

static bool lock_and_write(td_pid_file *f, td_error *err) {
    int fd = f->fd;
    const char *path = f->path;
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0)
        return td_fail(err, TD_INTERNAL, "cannot open %s: %s", path, strerror(errno));
    if (fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0) {
        if (errno != EAGAIN && errno != EACCES)
            return td_fail(err, TD_INTERNAL, "cannot lock %s: %s", path, strerror(errno));
        return fail_running(err);
    }
    if (original_in(fd)) return fail_running(err);
    /* The folder is shared, so the name may be someone's link to a file that we must not empty. */
    if (!S_ISREG(info.st_mode) || info.st_uid != geteuid() || info.st_nlink != 1)
        return td_fail(err, TD_INTERNAL, "%s is not this user's own plain file", path);
    f->was_orphan = info.st_size > 0;
    if (ftruncate(fd, 0) != 0 || dprintf(fd, "%d", (int)getpid()) < 0)
        return td_fail(err, TD_INTERNAL, "cannot write %s: %s", path, strerror(errno));
    return true;
}

bool td_pid_file_claim(td_pid_file *f, td_error *err) {
    *f = (td_pid_file){.path = pid_path()};
    f->fd = open(f->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
    if (lock_and_write(f, err)) return true;
    if (f->fd >= 0) close(f->fd);
    free(f->path);
    f->path = NULL;
    return false;
}

void td_pid_file_release(td_pid_file *f) {
    if (!f->path) return;
    unlink(f->path);
    close(f->fd);
    free(f->path);
    f->path = NULL;
}

pid_t td_pid_file_holder(bool *is_original) {
    char *path = pid_path();
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    free(path);
    if (fd < 0) return 0;
    struct flock lock = {.l_type = F_WRLCK};
    bool held = fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
    pid_t pid = held ? TD_MAX(lock.l_pid, 0) : original_in(fd);
    if (is_original) *is_original = !held;
    close(fd);
    return pid;
}
