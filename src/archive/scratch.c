#include "archive/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/fs.h"
#include "base/leftovers.h"

/* Nobody would give it to a folder of their own, as they might torchd-model-resnet. The AOTInductor
 * runtime names its folders so too. */
#define PREFIX "torchd-model-tmp."

static int open_folder(const char *path) {
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool make_held(td_scratch *s, const char *parent, bool hidden) {
    for (bool swept = true; swept;) {
        char *path = hidden ? td_draft_path(parent) : td_format("%s/" PREFIX "XXXXXX", parent);
        bool made = hidden ? mkdir(path, 0700) == 0 : mkdtemp(path) != NULL;
        int fd = made ? open_folder(path) : -1, cause = errno;
        if (fd >= 0 && td_hold(fd, path)) {
            *s = (td_scratch){path, fd};
            return true;
        }
        swept = made && (fd >= 0 || cause == ENOENT);
        if (made) rmdir(path);
        if (fd >= 0) close(fd);
        free(path);
        errno = cause;
    }
    return false;
}

bool td_scratch_make(td_scratch *s, const char *parent, td_error *err) {
    return make_held(s, parent, false) ||
           td_fail(err, TD_INTERNAL,
                   "cannot make a folder in %s: %s; point TMPDIR at a writable one", parent,
                   strerror(errno));
}

bool td_scratch_make_hidden(td_scratch *s, const char *parent) {
    return make_held(s, parent, true);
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

static bool is_scratch(const char *path) {
    td_str name = td_base_name(path);
    return name.len == strlen(PREFIX "XXXXXX") && strncmp(name.ptr, PREFIX, strlen(PREFIX)) == 0 &&
           td_is_dir(path);
}

void td_scratch_sweep(const char *parent) {
    td_sweep(parent, is_scratch);
}
