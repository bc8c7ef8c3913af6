/* Settings for one model: from its YAML file, and from the `models` JSON. */
#include "base/json.h"
#include "base/json_load.h"
#include "base/log.h"
#include "config/sources.h"
#include "config/yaml.h"

#define YAML_COLUMN offsetof(td_setting_row, yaml)

static void warn_unused(const char *key, const json_t *value, td_source source, const char *where) {
    const char *reason = td_ignored_reason(td_ignored_yaml, key);
    const char *guess = td_setting_suggest(YAML_COLUMN, td_str_of(key));
    if (reason) {
        if (!json_is_false(value)) td_log(TD_WARN, "%s in %s is ignored: %s", key, where, reason);
    } else if (guess) {
        td_log(TD_WARN, "%s in %s is no setting of the server's; did you mean %s?", key, where,
               guess);
    } else if (source != TD_FROM_YAML) { /* the YAML's other keys are the handler's */
        td_log(TD_WARN, "%s in %s is ignored: there is no such setting", key, where);
    }
}

void td_settings_read_model(td_settings *s, json_t *document, td_source source, const char *where) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(document, key, value) {
        td_setting id = td_setting_find(YAML_COLUMN, td_str_of(key));
        if (id == TD_SETTING_COUNT) {
            warn_unused(key, value, source, where);
            continue;
        }
        /* Any other value keeps its JSON spelling, so "4" is no number, as in TorchServe. */
        td_buf text = {0};
        td_setting_type type = td_setting_rows[id].type;
        bool wants_text = type == TD_TYPE_TEXT || type == TD_TYPE_CHOICE;
        if (json_is_string(value) && (wants_text || source != TD_FROM_YAML)) {
            td_buf_add_str(&text, td_str_of(json_string_value(value)));
        } else {
            td_json_write(&text, value, JSON_COMPACT);
        }
        td_error err;
        if (wants_text && !json_is_string(value)) {
            td_log(TD_WARN, "%s in %s is ignored: expected text", key, where);
        } else if (!td_settings_set(s, id, td_buf_str(&text), source, &err)) {
            td_log(TD_WARN, "%s in %s is ignored: %s", key, where, err.message);
        }
        td_buf_fini(&text);
    }
}

static bool holds_only_objects(json_t *object, int depth) {
    const char *key = NULL;
    json_t *value = NULL;
    if (!json_is_object(object)) return false;
    if (depth == 0) return true;
    json_object_foreach(object, key, value) {
        if (!holds_only_objects(value, depth - 1)) return false;
    }
    return true;
}

bool td_is_by_name_and_version(json_t *models) {
    return holds_only_objects(models, 2);
}

json_t *td_lenient_json(const char *text, td_error *err) {
    json_t *value = td_json_load(td_str_of(text), 0, err);
    /* Unquoted names and single quotes make it YAML's flow style. Curly quotes would pass for that
     * too, as parts of the names. */
    td_error not_yaml;
    if (!value && !strstr(text, "\u201C")) value = td_yaml_parse(td_str_of(text), &not_yaml);
    return value;
}

json_t *td_settings_models_json(const td_settings *s, td_error *err) {
    const char *text = td_text(s, TD_S_MODELS);
    json_t *models = *text ? td_lenient_json(text, err) : json_object();
    if (td_is_by_name_and_version(models)) return models;
    td_fail(err, TD_INVALID, "models: expected {\"NAME\": {\"VERSION\": {\"batchSize\": 8}}}%s%s",
            models ? "" : "; ", models ? "" : err->message);
    json_decref(models);
    return NULL;
}
