/* TorchServe reads a snapshot in place of ./config.properties. We read both, and the snapshot is
 * the weaker. So that a line deleted from that file, or a variable that was unset, does not come
 * back, ours say where their keys came from. */
#include "config/snapshot.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"
#include "config/properties.h"
#include "config/secrets.h"
#include "config/snapshot_private.h"
#include "config/sources.h"

#define KEY_COLUMN offsetof(td_setting_row, key)

enum { STAMP_DIGITS = 17 };

bool td_snapshots_enabled(const td_settings *s) {
    return !td_enabled(s, TD_S_NO_SNAPSHOTS) && *td_text(s, TD_S_LOG_LOCATION);
}

bool td_snapshot_is_label(const char *key) {
    return strcmp(key, TD_SNAPSHOT_KEY) == 0 || strcmp(key, "version") == 0 ||
           strcmp(key, "tsConfigFile") == 0;
}

bool td_snapshot_guards(td_setting id) {
    return td_setting_rows[id].secret || id == TD_S_DISABLE_TOKENS || id == TD_S_ENABLE_MODEL_API ||
           id == TD_S_TRUST_LOOPBACK || id == TD_S_ALLOWED_PYTHONS || id == TD_S_LOAD_WORKFLOWS;
}

int64_t td_snapshot_stamp(const char *name) {
    int64_t stamp = 0;
    if (strspn(name, "0123456789") == STAMP_DIGITS && name[STAMP_DIGITS] == '-' &&
        td_str_ends_i(td_str_of(name), ".cfg"))
        td_str_to_int((td_str){name, STAMP_DIGITS}, &stamp);
    return stamp;
}

char *td_snapshot_folder(const td_settings *s) {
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

json_t *td_snapshot_record(const json_t *entries) {
    const char *text = td_json_get_text(entries, TD_SNAPSHOT_KEY);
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
    /* Ours end in that JSON. TorchServe's may be cut after it, which only a last line can show. */
    bool ends_well =
        json_object_get(entries, TD_SNAPSHOT_KEY) || td_str_ends_i(td_buf_str(&text), "\n");
    if (listed && ends_well) {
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
        if (!td_snapshot_stamp(listing.names[i])) {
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

bool td_snapshot_carries_over(const td_settings *s, const json_t *record, const char *key) {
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
    } else if (td_snapshot_guards(id)) {
        if (td_source_of(s, id) == TD_FROM_DEFAULT)
            td_log(TD_WARN, "%s in %s is not restored: it must be given at each start", key, path);
    } else if (id != TD_S_MODEL_SNAPSHOT &&
               !td_settings_set(s, id, td_str_of(value), TD_FROM_SNAPSHOT, &err)) {
        td_log(TD_WARN, "%s in %s is ignored: %s", key, path, err.message);
    }
}

void td_settings_read_snapshot(td_settings *s) {
    char *folder = td_snapshot_folder(s);
    s->snapshot = find_newest(folder);
    free(folder);
    if (!s->snapshot.path) return;
    td_log(TD_INFO, "Restoring the snapshot %s; --ncs starts without it", s->snapshot.path);
    json_t *record = td_snapshot_record(s->snapshot.entries), *value = NULL;
    if (json_integer_value(json_object_get(record, "version")) > TD_SNAPSHOT_VERSION)
        td_log(TD_WARN, "A later torchd wrote %s; only what this one knows is restored",
               s->snapshot.path);
    const char *key = NULL;
    json_object_foreach(s->snapshot.entries, key, value) {
        if (td_snapshot_carries_over(s, record, key)) restore_key(s, key, json_string_value(value));
    }
    json_decref(record);
}

bool td_snapshot_outdated(const td_settings *s, td_setting id) {
    if (td_source_of(s, id) <= TD_FROM_SNAPSHOT) return false;
    json_t *record = id == TD_S_MODEL_SNAPSHOT ? td_snapshot_record(s->snapshot.entries) : NULL;
    const char *key = td_setting_rows[id].key;
    const char *then = id == TD_S_MODEL_SNAPSHOT ? td_json_get_text(record, "givenModelSnapshot")
                       : key                     ? td_json_get_text(s->snapshot.entries, key)
                                                 : NULL;
    char *now = td_setting_public_text(s, id);
    bool same = then && td_str_is(td_str_trim(td_str_of(then)), now);
    free(now);
    json_decref(record);
    return !same;
}

void td_snapshot_report_beaten(const td_settings *s) {
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const char *key = td_setting_rows[id].key;
        if (!key || !json_object_get(s->snapshot.entries, key) || td_snapshot_guards(id) ||
            id == TD_S_LOAD_MODELS || id == TD_S_MODEL_SNAPSHOT || !td_snapshot_outdated(s, id))
            continue;
        char *source = td_setting_origin(s, id);
        td_log(TD_INFO, "%s from %s wins over the snapshot's", key, source);
        free(source);
    }
}
