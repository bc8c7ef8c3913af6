/* TorchServe reads a snapshot in place of ./config.properties. We read both, and the snapshot is
 * the weaker. So that a line deleted from that file, or a variable that was unset, does not come
 * back, ours say where their keys came from. */
#include "config/snapshot.h"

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
#include "base/log.h"
#include "base/url.h"
#include "config/properties.h"
#include "config/sources.h"

#define KEY_COLUMN offsetof(td_setting_row, key)
#define OUR_KEY "torchd_snapshot"

enum { FORMAT_VERSION = 1, STAMP_DIGITS = 17 };

bool td_snapshots_enabled(const td_settings *s) {
    return !td_enabled(s, TD_S_NO_SNAPSHOTS) && *td_text(s, TD_S_LOG_LOCATION);
}

bool td_snapshot_is_label(const char *key) {
    return strcmp(key, OUR_KEY) == 0 || strcmp(key, "version") == 0 ||
           strcmp(key, "tsConfigFile") == 0;
}

/* What opens the server up must be asked for at each start. */
static bool is_guarded(td_setting id) {
    return td_setting_rows[id].secret || id == TD_S_DISABLE_TOKENS || id == TD_S_ENABLE_MODEL_API ||
           id == TD_S_TRUST_LOOPBACK || id == TD_S_ALLOWED_PYTHONS;
}

/* The time in a snapshot's name, as a number; 0 for any other name. */
static int64_t stamp_of(const char *name) {
    int64_t stamp = 0;
    if (strspn(name, "0123456789") == STAMP_DIGITS && name[STAMP_DIGITS] == '-' &&
        td_str_ends_i(td_str_of(name), ".cfg"))
        td_str_to_int((td_str){name, STAMP_DIGITS}, &stamp);
    return stamp;
}

static char *folder_of(const td_settings *s) {
    return td_format("%s/config", td_text(s, TD_S_LOG_LOCATION));
}

json_t *td_snapshot_models(const char *model_snapshot, td_error *err) {
    json_t *doc = td_lenient_json(model_snapshot, err), *models = json_object_get(doc, "models");
    const json_t *count = json_object_get(doc, "modelCount");
    if (json_is_number(count) && json_number_value(count) <= 0) {
        models = json_object();
    } else if (td_is_by_name_and_version(models)) {
        json_incref(models);
    } else {
        models = NULL;
        td_fail(err, TD_INVALID,
                "model_snapshot: expected {\"models\": {\"NAME\": {\"VERSION\": {\"marName\": "
                "\"m.mar\"}}}}%s%s",
                doc ? "" : "; ", doc ? "" : err->message);
    }
    json_decref(doc);
    return models;
}

/* ---- Reading ---- */

/* A new reference to our own record in a snapshot; NULL in one of TorchServe's. */
static json_t *our_record(const json_t *entries) {
    const char *text = td_json_get_text(entries, OUR_KEY);
    return text ? json_loads(text, 0, NULL) : NULL;
}

static json_t *read_if_sound(const char *path, td_error *err) {
    td_buf text = {0};
    json_t *entries = NULL, *models = NULL;
    if (!td_is_file(path)) {
        td_fail(err, TD_INVALID, "it is no file");
    } else if (td_read_text(path, &text, err)) {
        entries = td_properties_parse(td_buf_str(&text), err);
    }
    const char *listed = td_json_get_text(entries, "model_snapshot");
    if (listed && td_str_ends_i(td_buf_str(&text), "\n")) {
        models = td_snapshot_models(listed, err);
    } else if (entries) {
        td_fail(err, TD_INVALID, "it is cut short");
    }
    td_buf_fini(&text);
    if (!models) json_decref(entries);
    json_decref(models);
    return models ? entries : NULL;
}

static td_document find_newest(const char *folder) {
    td_document found = {0};
    td_listing listing;
    td_error err;
    if (!td_list_dir(folder, &listing, &err) && access(folder, F_OK) == 0)
        td_log(TD_WARN, "No snapshot is restored: %s", err.message);
    for (size_t i = listing.count; i-- > 0;) {
        char *path = td_format("%s/%s", folder, listing.names[i]);
        if (!stamp_of(listing.names[i])) {
            td_log(TD_WARN, "%s is skipped: it is not named as a snapshot is", path);
        } else if (!found.path) {
            found.entries = read_if_sound(path, &err);
            if (!found.entries)
                td_log(TD_WARN, "The snapshot %s is skipped: %s", path, err.message);
            if (found.entries) found.path = td_strdup(path);
        }
        free(path);
    }
    td_listing_fini(&listing);
    return found;
}

static bool lists(const json_t *record, const char *list, const char *key) {
    size_t i = 0;
    const json_t *item = NULL;
    json_array_foreach(json_object_get(record, list), i, item) {
        if (td_str_is(td_str_of(json_string_value(item)), key)) return true;
    }
    return false;
}

/* False for a key whose own source is read again. */
static bool carries_over(const td_settings *s, const json_t *record, const char *key) {
    /* TorchServe records these three as it found them, whether or not anybody set them. */
    if (!record)
        return strcmp(key, "python") != 0 && strcmp(key, "workflow_store") != 0 &&
               (strcmp(key, "number_of_gpu") != 0 || !s->file.path);
    return !lists(record, "fromEnvironment", key) &&
           !(s->file.path && lists(record, "fromFile", key));
}

static void restore_key(td_settings *s, const char *key, const char *value) {
    const char *path = s->snapshot.path;
    td_setting id = td_setting_find(KEY_COLUMN, td_str_of(key));
    td_error err;
    if (id == TD_SETTING_COUNT) {
        const char *reason = td_ignored_reason(td_ignored_keys, key);
        if (!td_snapshot_is_label(key) && !json_object_get(s->file.entries, key))
            td_log(TD_WARN, "%s in %s is ignored: %s", key, path,
                   reason ? reason : "there is no such setting");
    } else if (is_guarded(id)) {
        if (td_source_of(s, id) == TD_FROM_DEFAULT)
            td_log(TD_WARN, "%s in %s is not restored: it must be given at each start", key, path);
    } else if (id != TD_S_MODEL_SNAPSHOT &&
               !td_settings_set(s, id, td_str_of(value), TD_FROM_SNAPSHOT, &err)) {
        td_log(TD_WARN, "%s in %s is ignored: %s", key, path, err.message);
    }
}

void td_settings_read_snapshot(td_settings *s) {
    char *folder = folder_of(s);
    s->snapshot = find_newest(folder);
    free(folder);
    if (!s->snapshot.path) return;
    td_log(TD_INFO, "Restoring the snapshot %s; --ncs starts without it", s->snapshot.path);
    json_t *record = our_record(s->snapshot.entries), *value = NULL;
    if (json_integer_value(json_object_get(record, "version")) > FORMAT_VERSION)
        td_log(TD_WARN, "A later torchd wrote %s; only what this one knows is restored",
               s->snapshot.path);
    const char *key = NULL;
    json_object_foreach(s->snapshot.entries, key, value) {
        if (carries_over(s, record, key)) restore_key(s, key, json_string_value(value));
    }
    json_decref(record);
}

/* A new string: the value as a snapshot holds it. */
static char *saved_text(const td_settings *s, td_setting id) {
    bool has_urls = id == TD_S_LOAD_MODELS || id == TD_S_MODEL_SNAPSHOT;
    return has_urls ? td_hide_secrets_of_urls(td_text(s, id)) : td_strdup(td_text(s, id));
}

bool td_snapshot_outdated(const td_settings *s, td_setting id) {
    if (td_source_of(s, id) <= TD_FROM_SNAPSHOT) return false;
    json_t *record = id == TD_S_MODEL_SNAPSHOT ? our_record(s->snapshot.entries) : NULL;
    const char *key = td_setting_rows[id].key;
    const char *then = id == TD_S_MODEL_SNAPSHOT ? td_json_get_text(record, "givenModelSnapshot")
                       : key                     ? td_json_get_text(s->snapshot.entries, key)
                                                 : NULL;
    char *now = saved_text(s, id);
    bool same = then && td_str_is(td_str_trim(td_str_of(then)), now);
    free(now);
    json_decref(record);
    return !same;
}

void td_snapshot_report_beaten(const td_settings *s) {
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const char *key = td_setting_rows[id].key;
        if (!key || !json_object_get(s->snapshot.entries, key) || is_guarded(id) ||
            id == TD_S_LOAD_MODELS || id == TD_S_MODEL_SNAPSHOT || !td_snapshot_outdated(s, id))
            continue;
        char *source = td_setting_origin(s, id);
        td_log(TD_INFO, "%s from %s wins over the snapshot's", key, source);
        free(source);
    }
}

/* ---- Writing ---- */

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
    json_t *value = NULL, *record = our_record(s->snapshot.entries);
    json_object_foreach(s->file.entries, key, value) {
        if (!is_torchserves(key)) continue;
        td_properties_write(out, key, json_string_value(value));
        json_array_append_new(from_file, td_json_text(key));
    }
    json_object_foreach(s->snapshot.entries, key, value) {
        if (is_torchserves(key) && carries_over(s, record, key) &&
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
    json_t *record = json_pack("{si so so}", "version", FORMAT_VERSION, "fromFile", from_file,
                               "fromEnvironment", from_env);
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const char *key = td_setting_rows[id].key;
        td_source source = td_source_of(s, id);
        if (!key || source == TD_FROM_DEFAULT || is_guarded(id)) continue;
        char *text = saved_text(s, id);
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
    write_json(out, OUR_KEY, record);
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
        stamp = TD_MAX(stamp, stamp_of(others->names[i]) + 1);
    return stamp;
}

/* TorchServe's stay: they are the way back to it. */
static void prune(const char *folder, const td_listing *older, uint64_t keep) {
    for (size_t i = older->count; i-- > 0;) {
        if (!stamp_of(older->names[i])) continue;
        if (keep) {
            keep--;
            continue;
        }
        char *path = td_format("%s/%s", folder, older->names[i]);
        td_error ignored;
        json_t *entries = td_is_file(path) ? td_properties_read(path, &ignored) : NULL;
        if (json_object_get(entries, OUR_KEY)) unlink(path);
        json_decref(entries);
        free(path);
    }
}

static bool make_folders(char *path, td_error *err) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    if (mkdir(path, 0755) == 0 || errno == EEXIST) return true;
    /* ENOENT would hide why the folder above could not be made. */
    char *parent = td_dir_name(path);
    if (errno == ENOENT) mkdir(parent, 0755);
    td_fail(err, TD_INTERNAL, "cannot make %s: %s", path, strerror(errno));
    free(parent);
    return false;
}

bool td_snapshot_write(const td_settings *s, json_t *models, const char *kind, td_error *err) {
    char *folder = folder_of(s);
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
