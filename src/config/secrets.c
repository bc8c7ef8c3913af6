#include "config/secrets.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "base/url.h"
#include "config/sources.h"

static bool is_named_in_file(const td_settings *s, const char *key, td_str name) {
    char *reference = td_format("$$%.*s$$", TD_STR_ARG(name));
    const char *written = NULL;
    json_t *value = NULL;
    bool found = false;
    json_object_foreach(s->file.entries, written, value) {
        found |=
            td_str_is_i(td_str_of(written), key) && strstr(json_string_value(value), reference);
    }
    free(reference);
    return found;
}

static bool gives(const td_settings *s, const td_setting_row *row, td_str name) {
    bool has_prefix = td_str_starts_i(name, "TS_");
    return (row->env && td_str_is_i(name, row->env)) ||
           (has_prefix && td_str_is_i((td_str){name.ptr + 3, name.len - 3}, row->key)) ||
           is_named_in_file(s, row->key, name);
}

static bool is_secret(const td_settings *s, td_str name) {
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++)
        if (td_setting_rows[id].secret && gives(s, &td_setting_rows[id], name)) return true;
    return false;
}

void td_secrets_leave_environment(const td_settings *s) {
    char **kept = environ;
    for (char **entry = environ; *entry; entry++) {
        td_str value = td_str_of(*entry);
        if (is_secret(s, td_str_cut(&value, '='))) {
            memset((char *)value.ptr, 0, value.len);
        } else {
            *kept++ = *entry;
        }
    }
    *kept = NULL;
}

static bool hide_in_entry(json_t *entry) {
    bool changed = false;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(entry, key, value) {
        if (!td_str_is_i(td_str_of(key), "marName") || !json_is_string(value)) continue;
        char *shown = td_hide_url_secrets(json_string_value(value));
        changed |= strcmp(shown, json_string_value(value)) != 0;
        json_string_set_nocheck(value, shown);
        free(shown);
    }
    return changed;
}

/* A snapshot restores this text, so it must stay JSON; and only marName has no effect. */
static char *public_models(const td_settings *s) {
    td_error ignored;
    json_t *models = td_settings_models_json(s, &ignored), *versions = NULL, *entry = NULL;
    if (!models) return td_hide_secrets_of_urls(td_text(s, TD_S_MODELS));
    bool changed = false;
    const char *name = NULL, *version = NULL;
    json_object_foreach(models, name, versions) {
        json_object_foreach(versions, version, entry) changed |= hide_in_entry(entry);
    }
    td_buf text = {0};
    if (changed) td_json_write(&text, models, JSON_COMPACT);
    json_decref(models);
    return changed ? td_buf_cstr(&text) : td_strdup(td_text(s, TD_S_MODELS));
}

char *td_setting_public_text(const td_settings *s, td_setting id) {
    if (!td_setting_rows[id].has_urls) return td_strdup(td_text(s, id));
    return id == TD_S_MODELS ? public_models(s) : td_hide_secrets_of_urls(td_text(s, id));
}
