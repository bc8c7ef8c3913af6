#include "archive/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/scratch.h"
#include "base/draft.h"
#include "base/fs.h"

static bool exists(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0;
}

/* Replacing a folder deletes all that it holds, and a project's own folder often has the model's
 * name. So only an earlier output may go, and not while the sources are in it. */
static bool check_replaceable(const td_contents *c, td_error *err) {
    const char *source = NULL;
    for (size_t i = 0; !source && i < c->count; i++)
        if (c->members[i].source && td_dir_holds(c->target, c->members[i].source))
            source = c->members[i].source;
    if (source)
        return td_fail(err, TD_CONFLICT,
                       "replacing it would delete the input %s; choose another --export-path",
                       source);
    char *manifest = td_format("%s/MAR-INF/MANIFEST.json", c->target);
    bool ok = td_is_file(manifest) || rmdir(c->target) == 0;
    free(manifest);
    return ok || td_fail(err, TD_CONFLICT,
                         "it is a folder that no archiver made, and --force does not delete "
                         "those; remove it, or choose another --export-path");
}

/* NFS and some others lack renameat2's flags; there each of these two takes more than one step. */
static bool rename_new(const char *from, const char *to) {
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return true;
    if (errno != EINVAL && errno != ENOSYS) return false;
    if (!exists(to)) return rename(from, to) == 0;
    errno = EEXIST;
    return false;
}

static bool exchange(const char *draft, const char *target) {
    if (renameat2(AT_FDCWD, draft, AT_FDCWD, target, RENAME_EXCHANGE) == 0) return true;
    if (errno != EINVAL && errno != ENOSYS) return false;
    char *aside = td_format("%s.old", draft);
    bool moved = rename(target, aside) == 0;
    bool ok = moved && rename(draft, target) == 0;
    int cause = errno;
    if (moved) rename(aside, ok ? draft : target);
    free(aside);
    errno = cause;
    return ok;
}

static bool move_in(const char *draft, const char *target, bool replace) {
    if (!replace) return rename_new(draft, target);
    if (td_is_dir(draft) && exists(target)) return exchange(draft, target);
    return rename(draft, target) == 0;
}

static bool fail_system(td_error *err) {
    return td_fail(err, TD_INTERNAL, "%s", strerror(errno));
}

static bool pack_and_move(const td_contents *contents, const td_pack_args *args,
                          const td_scratch *holder, bool replace, td_error *err) {
    char *draft = td_format("%s/new", holder->path);
    /* A file is synced as it is packed. For a folder, one call is far faster than one a file. */
    bool ok =
        td_pack(contents, draft, args, err) &&
        (args->format != TD_PACK_FOLDER || syncfs(holder->lock_fd) == 0 || fail_system(err)) &&
        (move_in(draft, contents->target, replace) || fail_system(err));
    if (ok) td_sync_name(contents->target);
    free(draft);
    return ok;
}

bool td_publish(const td_contents *contents, const td_pack_args *args, bool replace,
                td_error *err) {
    const char *target = contents->target;
    char *folder = td_dir_name(target);
    td_drafts_sweep(folder);
    td_scratch holder = {0};
    bool replaces_folder = replace && args->format == TD_PACK_FOLDER && td_is_dir(target);
    bool ok = (!replaces_folder || check_replaceable(contents, err)) &&
              (td_scratch_make_hidden(&holder, folder) || fail_system(err)) &&
              pack_and_move(contents, args, &holder, replace, err);
    td_scratch_remove(&holder); /* with what is unfinished, or what was replaced */
    free(folder);
    return ok || td_error_prefix(err, "Cannot write %s: ", target);
}
