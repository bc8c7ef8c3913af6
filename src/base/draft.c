#include "base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/leftovers.h"
#include "base/random.h"

#define PREFIX ".torchd-"
#define SUFFIX ".part"

static bool fail(const td_draft *d, td_error *err) {
    return td_fail(err, TD_INTERNAL, "cannot write in %s: %s", d->dir, strerror(errno));
}

char *td_draft_path(const char *dir) {
    char id[TD_UUID_CHARS + 1];
    td_random_uuid(id);
    return td_format("%s/" PREFIX "%s" SUFFIX, dir, id);
}

static bool is_draft(const char *path) {
    td_str name = td_base_name(path);
    return name.len == strlen(PREFIX SUFFIX) + TD_UUID_CHARS && td_str_starts_i(name, PREFIX) &&
           td_str_ends_i(name, SUFFIX);
}

void td_drafts_sweep(const char *dir) {
    td_sweep(dir, is_draft);
}

static bool open_with_mode(td_draft *d, const char *dir, mode_t mode, td_error *err) {
    *d = (td_draft){.fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, mode), .dir = td_strdup(dir)};
    if (d->fd >= 0) {
        td_hold(d->fd, dir); /* for the moment in which it has a hidden name */
        return true;
    }
    for (;;) {
        d->hidden = td_draft_path(dir);
        d->fd = open(d->hidden, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
        if (d->fd < 0) return fail(d, err);
        if (td_hold(d->fd, d->hidden)) return true;
        close(d->fd);
        free(d->hidden);
    }
}

bool td_draft_open(td_draft *d, const char *dir, td_error *err) {
    return open_with_mode(d, dir, 0644, err);
}

bool td_draft_write(td_draft *d, td_str bytes, td_error *err) {
    return td_write_all(d->fd, bytes) == bytes.len || fail(d, err);
}

static bool link_as(const td_draft *d, const char *path) {
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", d->fd);
    return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

static bool move_in(td_draft *d, const char *path) {
    if (!d->hidden) {
        if (link_as(d, path)) return true;
        d->hidden = td_draft_path(d->dir); /* only a rename replaces a file */
        if (!link_as(d, d->hidden)) return false;
    }
    return rename(d->hidden, path) == 0;
}

void td_sync_name(const char *path) {
    char *parent = td_dir_name(path);
    int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(parent);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
}

bool td_draft_publish(td_draft *d, const char *path, td_error *err) {
    if (fsync(d->fd) != 0 || !move_in(d, path)) return fail(d, err);
    free(d->hidden);
    d->hidden = NULL;
    td_sync_name(path);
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

static bool write_with_mode(const char *path, td_str bytes, mode_t mode, td_error *err) {
    char *dir = td_dir_name(path);
    td_drafts_sweep(dir);
    td_draft d;
    bool ok = open_with_mode(&d, dir, mode, err) && td_draft_write(&d, bytes, err) &&
              td_draft_publish(&d, path, err);
    td_draft_fini(&d);
    free(dir);
    return ok;
}

bool td_write_file(const char *path, td_str bytes, td_error *err) {
    return write_with_mode(path, bytes, 0644, err);
}

bool td_write_private_file(const char *path, td_str bytes, td_error *err) {
    return write_with_mode(path, bytes, 0600, err);
}
