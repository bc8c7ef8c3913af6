#include "base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/random.h"

static bool fail(const td_draft *d, td_error *err) {
    return td_fail(err, TD_INTERNAL, "cannot write in %s: %s", d->dir, strerror(errno));
}

static void choose_hidden_name(td_draft *d) {
    char id[TD_UUID_CHARS + 1];
    td_random_uuid(id);
    d->hidden = td_format("%s/.%s.part", d->dir, id);
}

bool td_draft_open(td_draft *d, const char *dir, td_error *err) {
    *d = (td_draft){.fd = open(dir, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0644), .dir = td_strdup(dir)};
    if (d->fd >= 0) return true;
    choose_hidden_name(d);
    d->fd = open(d->hidden, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0644);
    return d->fd >= 0 || fail(d, err);
}

bool td_draft_write(td_draft *d, td_str bytes, td_error *err) {
    while (bytes.len) {
        ssize_t n = write(d->fd, bytes.ptr, bytes.len);
        if (n < 0 && errno != EINTR) return fail(d, err);
        if (n > 0) bytes = (td_str){bytes.ptr + n, bytes.len - (size_t)n};
    }
    return true;
}

static bool link_as(const td_draft *d, const char *path) {
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", d->fd);
    return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

static bool move_in(td_draft *d, const char *path) {
    if (!d->hidden) {
        if (link_as(d, path)) return true;
        choose_hidden_name(d); /* only a rename replaces a file */
        if (!link_as(d, d->hidden)) return false;
    }
    return rename(d->hidden, path) == 0;
}

bool td_draft_publish(td_draft *d, const char *path, td_error *err) {
    if (fsync(d->fd) != 0 || !move_in(d, path)) return fail(d, err);
    char *parent = td_dir_name(path);
    int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(parent);
    if (folder < 0) return true;
    fsync(folder);
    close(folder);
    return true;
}

void td_draft_fini(td_draft *d) {
    if (!d->dir) return;
    if (d->fd >= 0) close(d->fd);
    if (d->hidden) unlink(d->hidden);
    free(d->hidden);
    free(d->dir);
    *d = (td_draft){0};
}

bool td_write_file(const char *path, td_str bytes, td_error *err) {
    char *dir = td_dir_name(path);
    td_draft d;
    bool ok = td_draft_open(&d, dir, err) && td_draft_write(&d, bytes, err) &&
              td_draft_publish(&d, path, err);
    td_draft_fini(&d);
    free(dir);
    return ok;
}
