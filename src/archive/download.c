#include "archive/download.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"

static char *record_path(const char *path) {
    char *dir = td_dir_name(path);
    char *record = td_format("%s/.%.*s.download", dir, TD_STR_ARG(td_base_name(path)));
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
    bool matches = json_equal(json_object_get(record, "file"), now);
    json_decref(now);
    free(beside);
    if (matches) return record;
    json_decref(record);
    return NULL;
}

bool td_download_note(const char *path, int fd, json_t *record, td_error *err) {
    struct stat info;
    /* On NFS the file's time is final only once its data has gone out. */
    if (fsync(fd) != 0 || fstat(fd, &info) != 0)
        return td_fail(err, TD_INTERNAL, "cannot write %s: %s", path, strerror(errno));
    json_object_set_new(record, "file", fingerprint(&info));
    td_buf text = {0};
    td_json_write(&text, record, JSON_COMPACT);
    char *beside = record_path(path);
    bool ok = td_write_file(beside, td_buf_str(&text), err);
    free(beside);
    td_buf_fini(&text);
    return ok;
}

void td_download_remove(const char *path) {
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
