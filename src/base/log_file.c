#include "base/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log_rolls.h"

void td_log_file_init(td_log_file *f, const char *folder, const char *name,
                      const td_log_files *limits) {
    *f = (td_log_file){
        .name = name, .roll_bytes = limits->roll_bytes, .kept_rolls = limits->kept_rolls, .fd = -1};
    if (!*folder) return;
    f->folder = td_strdup(folder);
    f->path = td_format("%s/%s.log", folder, name);
}

static void close_file(td_log_file *f) {
    if (f->fd >= 0) close(f->fd);
    f->fd = -1;
}

static bool make_folders(const char *folder) {
    char *path = td_format("%s/", folder);
    bool ok = true;
    for (char *slash = path; ok && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        ok = access(path, F_OK) == 0 || mkdir(path, 0777) == 0 || errno == EEXIST;
    }
    free(path);
    return ok;
}

static bool open_file(td_log_file *f) {
    if (!make_folders(f->folder)) return false;
    /* Not blocking, or a named pipe without a reader would hold up every log. */
    f->fd = open(f->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666);
    struct stat now;
    if (f->fd < 0 || lstat(f->path, &now) != 0) return false;
    f->inode = now.st_ino;
    td_log_rolls_tidy(f->folder, f->name, f->kept_rolls);
    return true;
}

static bool is_today(time_t moment) {
    time_t now = time(NULL);
    struct tm then, today;
    localtime_r(&moment, &then);
    localtime_r(&now, &today);
    return then.tm_yday == today.tm_yday && then.tm_year == today.tm_year;
}

/* A link, as to /dev/stdout, or a pipe is the operator's to manage. */
static bool is_due(const td_log_file *f, const struct stat *file, size_t more_bytes) {
    return S_ISREG(file->st_mode) && file->st_size > 0 &&
           ((uint64_t)file->st_size + more_bytes > f->roll_bytes || !is_today(file->st_mtime));
}

static bool append(td_log_file *f, td_str text) {
    struct stat file;
    bool exists = lstat(f->path, &file) == 0;
    if (exists && is_due(f, &file, text.len)) {
        if (!td_log_rolls_add(f->folder, f->name, file.st_mtime)) return false;
        exists = false;
    }
    if (!exists || file.st_ino != f->inode) close_file(f);
    if (f->fd < 0 && !open_file(f)) return false;
    if (f->torn && exists && !td_write_all(f->fd, TD_STR("\n"))) return false;
    size_t done = td_write_all(f->fd, text);
    f->torn = done && text.ptr[done - 1] != '\n';
    return done == text.len;
}

int td_log_file_append(td_log_file *f, td_str text) {
    if (!f->folder || td_now_us() < f->retry_us || append(f, text)) return 0;
    int cause = errno;
    f->retry_us = td_now_us() + TD_SECOND;
    return cause;
}
