/* Writing a snapshot, and pruning the old ones. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/draft.h"
#include "base/fs.h"
#include "base/json.h"
#include "config/properties.h"
#include "config/secrets.h"
#include "config/snapshot_private.h"

static bool is_default_file(const char *path) {
    struct stat ours, usual;
    return path && stat(path, &ours) == 0 && stat(TD_DEFAULT_CONFIG_FILE, &usual) == 0 &&
           ours.st_dev == usual.st_dev && ours.st_ino == usual.st_ino;
}

/* A key that only TorchServe reads. JVM arguments may hold a password, and it never restores them.
 */
static bool is_torchserves(const char *key) {
    return td_ignored_reason(td_ignored_keys, key) && !td_str_is_i(td_str_of(key), "vmargs");
}

static void write_torchserve_keys(td_buf *out, const td_settings *s, json_t *from_file) {
    const char *key = NULL;
    json_t *value = NULL, *record = td_snapshot_record(s->snapshot.entries);
    json_object_foreach(s->file.entries, key, value) {
        if (!is_torchserves(key)) continue;
        td_properties_write(out, key, json_string_value(value));
        json_array_append_new(from_file, td_json_text(key));
    }
    json_object_foreach(s->snapshot.entries, key, value) {
        if (is_torchserves(key) && td_snapshot_carries_over(s, record, key) &&
            !json_object_get(s->file.entries, key))
            td_properties_write(out, key, json_string_value(value));
    }
    json_decref(record);
}

/* Both servers expand $$NAME$$ in a file that they are given, and a client chose the names. */
static void write_json(td_buf *out, const char *key, const json_t *value) {
    td_buf plain = {0}, text = {0};
    td_json_write(&plain, value, JSON_COMPACT);
    for (size_t i = 0; i < plain.len; i++)
        td_buf_add_str(&text, plain.ptr[i] == '$' ? TD_STR("\\u0024") : (td_str){plain.ptr + i, 1});
    td_properties_write(out, key, td_buf_cstr(&text));
    td_buf_fini(&plain);
    td_buf_fini(&text);
}

static void write_settings(td_buf *out, const td_settings *s) {
    json_t *from_file = json_array(), *from_env = json_array();
    json_t *record = json_pack("{si so so}", "version", TD_SNAPSHOT_VERSION, "fromFile", from_file,
                               "fromEnvironment", from_env);
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const char *key = td_setting_rows[id].key;
        td_source source = td_source_of(s, id);
        if (!key || source == TD_FROM_DEFAULT || td_snapshot_guards(id)) continue;
        char *text = td_setting_public_text(s, id);
        if (id == TD_S_MODEL_SNAPSHOT) {
            json_object_set_new(record, "givenModelSnapshot", td_json_text(text));
        } else {
            td_properties_write(out, key, text);
        }
        free(text);
        if (source == TD_FROM_FILE) json_array_append_new(from_file, json_string(key));
        if (source == TD_FROM_ENV || source == TD_FROM_TS_ENV)
            json_array_append_new(from_env, json_string(key));
    }
    write_torchserve_keys(out, s, from_file);
    if (!is_default_file(s->file.path)) json_array_clear(from_file);
    write_json(out, TD_SNAPSHOT_KEY, record);
    json_decref(record);
}

/* Last in the file, so that a copy that is cut anywhere is no snapshot. */
static void write_models(td_buf *out, json_t *models, const char *name) {
    size_t count = 0;
    const char *key = NULL;
    json_t *versions = NULL;
    json_object_foreach(models, key, versions) count += json_object_size(versions);
    json_t *doc = json_pack("{ss sI sI sO}", "name", name, "modelCount", (json_int_t)count,
                            "created", (json_int_t)(td_wall_us() / TD_MS), "models", models);
    write_json(out, "model_snapshot", doc);
    json_decref(doc);
}

/* Local time, as TorchServe's; but the newest must have the highest even if the clock went back. */
static int64_t next_stamp(const td_listing *others) {
    uint64_t now_us = td_wall_us();
    time_t seconds = (time_t)(now_us / TD_SECOND);
    struct tm local;
    char digits[32];
    int64_t stamp = 0;
    size_t len = strftime(digits, sizeof digits, "%Y%m%d%H%M%S", localtime_r(&seconds, &local));
    td_str_to_int((td_str){digits, len}, &stamp);
    stamp = stamp * 1000 + (int64_t)(now_us / TD_MS % 1000);
    for (size_t i = 0; i < others->count; i++)
        stamp = TD_MAX(stamp, td_snapshot_stamp(others->names[i]) + 1);
    return stamp;
}

/* TorchServe's stay: they are the way back to it. */
static void prune(const char *folder, const td_listing *older, uint64_t keep) {
    for (size_t i = older->count; i-- > 0;) {
        if (!td_snapshot_stamp(older->names[i])) continue;
        if (keep) {
            keep--;
            continue;
        }
        char *path = td_format("%s/%s", folder, older->names[i]);
        td_error ignored;
        json_t *entries = td_is_file(path) ? td_properties_read(path, &ignored) : NULL;
        if (json_object_get(entries, TD_SNAPSHOT_KEY)) unlink(path);
        json_decref(entries);
        free(path);
    }
}

static bool make_folders(char *path, td_error *err) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0755) == 0) td_sync_name(path);
        *slash = '/';
    }
    bool made = mkdir(path, 0755) == 0;
    if (made) td_sync_name(path);
    if (made || errno == EEXIST) return true;
    /* ENOENT would hide why the folder above could not be made. */
    char *parent = td_dir_name(path);
    if (errno == ENOENT) mkdir(parent, 0755);
    td_fail(err, TD_INTERNAL, "cannot make %s: %s", path, strerror(errno));
    free(parent);
    return false;
}

bool td_snapshot_write(const td_settings *s, json_t *models, const char *kind, td_error *err) {
    char *folder = td_snapshot_folder(s);
    td_listing older = {0};
    bool ok = make_folders(folder, err) && td_list_dir(folder, &older, err);
    char *path = td_format("%s/%" PRId64 "-%s.cfg", folder, next_stamp(&older), kind);
    td_buf text = {0};
    td_buf_add_str(&text, TD_STR("#Saving snapshot\n"));
    write_settings(&text, s);
    write_models(&text, models, td_base_name(path).ptr);
    ok = ok && td_write_file(path, td_buf_str(&text), err);
    if (ok) prune(folder, &older, td_number(s, TD_S_MAX_SNAPSHOTS) - 1);
    td_buf_fini(&text);
    td_listing_fini(&older);
    free(path);
    free(folder);
    return ok;
}
