#include "archive/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"

#define PREFIX "torchd-model-"

/* A folder is made a moment before it is locked. */
enum { LEAST_AGE_SECONDS = 10 };

static int open_folder(const char *path) {
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool td_scratch_make(td_scratch *s, const char *parent, td_error *err) {
    char *path = td_format("%s/" PREFIX "XXXXXX", parent);
    int fd = mkdtemp(path) ? open_folder(path) : -1;
    if (fd < 0) {
        td_fail(err, TD_INTERNAL, "cannot make a folder in %s: %s; point TMPDIR at a writable one",
                parent, strerror(errno));
        free(path);
        return false;
    }
    flock(fd, LOCK_SH); /* where locks do not work, the sweep's fails too */
    *s = (td_scratch){path, fd};
    return true;
}

void td_scratch_adopt(td_scratch *s, const char *path) {
    *s = (td_scratch){td_strdup(path), open_folder(path)};
    if (s->lock_fd >= 0) flock(s->lock_fd, LOCK_SH);
}

void td_scratch_remove(td_scratch *s) {
    if (!s->path) return;
    td_remove_tree(s->path);
    close(s->lock_fd);
    free(s->path);
    s->path = NULL;
}

static void remove_if_abandoned(const char *path) {
    int fd = open_folder(path);
    if (fd < 0) return;
    struct stat info;
    if (fstat(fd, &info) == 0 && info.st_uid == geteuid() &&
        time(NULL) - info.st_mtime >= LEAST_AGE_SECONDS && flock(fd, LOCK_EX | LOCK_NB) == 0) {
        td_log(TD_INFO, "Removing %s, which a killed server left", path);
        td_remove_tree(path);
    }
    close(fd);
}

void td_scratch_sweep(const char *parent) {
    td_listing listing;
    td_error ignored;
    td_list_dir(parent, &listing, &ignored);
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.names[i];
        if (strlen(name) != strlen(PREFIX "XXXXXX") || strncmp(name, PREFIX, strlen(PREFIX)) != 0)
            continue;
        char *path = td_format("%s/%s", parent, name);
        remove_if_abandoned(path);
        free(path);
    }
    td_listing_fini(&listing);
}
