#include "archive/download.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/leftovers.h"
#include "base/log.h"

#define SUFFIX ".download"

static char *record_path(const char *path) {
    char *dir = td_dir_name(path);
    char *record = td_format("%s/.%.*s" SUFFIX, dir, TD_STR_ARG(td_base_name(path)));
    free(dir);
    return record;
}

static json_t *fingerprint(const struct stat *info) {
    return json_pack("[III]", (json_int_t)info->st_size, (json_int_t)info->st_mtim.tv_sec,
                     (json_int_t)info->st_mtim.tv_nsec);
}

json_t *td_download_record(const char *path) {
    struct stat info;
    if (lstat(path, &info) != 0 || !S_ISREG(info.st_mode)) return NULL;
    char *beside = record_path(path);
    json_t *record = json_load_file(beside, 0, NULL), *now = fingerprint(&info);
    /* A record is written before its file takes the place of the last. */
    json_t *candidates[] = {record, json_object_get(record, "before")}, *found = NULL;
    for (size_t i = 0; !found && i < TD_COUNT(candidates); i++)
        if (json_equal(json_object_get(candidates[i], "file"), now))
            found = json_incref(candidates[i]);
    json_object_del(found, "before");
    json_decref(record);
    json_decref(now);
    free(beside);
    return found;
}

int td_downloads_lock(const char *store) {
    int fd = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) flock(fd, LOCK_EX);
    return fd;
}

bool td_download_note(const char *path, int fd, json_t *record, td_error *err) {
    struct stat info;
    /* On NFS the file's time is final only once its data has gone out. */
    if (fsync(fd) != 0 || fstat(fd, &info) != 0)
        return td_fail(err, TD_INTERNAL, "cannot write %s: %s", path, strerror(errno));
    json_object_set_new(record, "file", fingerprint(&info));
    json_t *before = td_download_record(path);
    if (before) json_object_set_new(record, "before", before);
    td_buf text = {0};
    td_json_write(&text, record, JSON_COMPACT);
    char *beside = record_path(path);
    bool ok = td_write_file(beside, td_buf_str(&text), err);
    free(beside);
    td_buf_fini(&text);
    return ok;
}

static void remove_with_record(const char *path) {
    json_t *record = td_download_record(path);
    if (!record) return;
    char *beside = record_path(path);
    if (unlink(path) == 0) {
        unlink(beside);
    } else {
        td_log(TD_WARN, "The download %s stays: %s", path, strerror(errno));
    }
    free(beside);
    json_decref(record);
}

void td_download_remove(const char *path) {
    char *store = td_dir_name(path);
    int lock = td_downloads_lock(store);
    remove_with_record(path);
    if (lock >= 0) close(lock);
    free(store);
}

static bool is_lone_record(const char *path) {
    td_str name = td_base_name(path);
    if (name.ptr[0] != '.' || name.len <= strlen("." SUFFIX) || !td_str_ends_i(name, SUFFIX))
        return false;
    char *file = td_format("%.*s%.*s", (int)(name.ptr - path), path,
                           (int)(name.len - strlen("." SUFFIX)), name.ptr + 1);
    bool is_lone = access(file, F_OK) != 0 && errno == ENOENT && td_is_file(path);
    json_t *record = is_lone ? json_load_file(path, 0, NULL) : NULL;
    bool is_ours = json_is_array(json_object_get(record, "file")) && json_object_get(record, "url");
    json_decref(record);
    free(file);
    return is_ours;
}

void td_downloads_sweep(const char *store) {
    td_drafts_sweep(store);
    int lock = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0) return;
    /* Without waiting: whoever has the lock may be stopped, and a later start will do as well. */
    if (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        td_sweep(store, is_lone_record);
    close(lock);
}
