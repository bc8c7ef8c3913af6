/* Settings by key: from a properties file, and from the environment. */
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "config/properties.h"
#include "config/snapshot.h"
#include "config/sources.h"

#define KEY_COLUMN offsetof(td_setting_row, key)

/* Habits from a shell or from YAML. The value is not shown, as it may be a key. */
static void warn_of_habits(td_str value, const char *where) {
    value = td_text_trim(value);
    if (td_text_is_quoted(value)) {
        td_log(TD_WARN, "%s: the quotes count as part of the value; remove them", where);
    } else if (memmem(value.ptr, value.len, " #", 2) || memmem(value.ptr, value.len, "\t#", 2)) {
        td_log(TD_WARN, "%s: the # counts as part of the value; give a comment a line of its own",
               where);
    }
}

/* `where` is the key's place, for messages. */
static bool set_key(td_settings *s, td_setting id, td_str value, td_source source,
                    const char *where, td_error *err) {
    warn_of_habits(value, where);
    if (td_settings_set(s, id, value, source, err)) return true;
    if (td_setting_rows[id].type != TD_TYPE_BOOL) return td_error_prefix(err, "%s: ", where);
    /* TorchServe reads every other word as false, and a file that it took must still start. */
    td_log(TD_WARN, "%s: %s; taken as false", where, err->message);
    return td_settings_set(s, id, TD_STR("false"), source, err);
}

static bool expand(const char *value, td_buf *out, td_error *err) {
    static const char name_chars[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    while (*value) {
        size_t len = strncmp(value, "$$", 2) == 0 ? strspn(value + 2, name_chars) : 0;
        if (len == 0 || strncmp(value + 2 + len, "$$", 2) != 0) {
            td_buf_add_char(out, *value++);
            continue;
        }
        char *name = td_str_dup((td_str){value + 2, len});
        const char *replacement = getenv(name);
        if (!replacement) td_fail(err, TD_INVALID, "the environment variable %s is not set", name);
        free(name);
        if (!replacement) return false;
        td_buf_add_str(out, td_str_of(replacement));
        value += len + 4;
    }
    return true;
}

static void warn_unused(const char *where, const char *key) {
    const char *reason = td_ignored_reason(td_ignored_keys, key);
    const char *guess = td_setting_suggest(KEY_COLUMN, td_str_of(key));
    if (reason) {
        td_log(TD_WARN, "%s is ignored: %s", where, reason);
    } else if (guess) {
        td_log(TD_WARN, "%s is ignored: there is no such setting; did you mean %s?", where, guess);
    } else {
        td_log(TD_WARN, "%s is ignored: there is no such setting", where);
    }
}

static bool read_entry(td_settings *s, const char *path, const char *key, const char *value,
                       td_error *err) {
    td_setting id = td_setting_find(KEY_COLUMN, td_str_of(key));
    char *where = td_format("%s in %s", key, path);
    td_buf expanded = {0};
    bool ok = true;
    if (id == TD_SETTING_COUNT) {
        if (!td_snapshot_is_label(key)) warn_unused(where, key);
    } else if (!expand(value, &expanded, err)) {
        ok = td_error_prefix(err, "%s: ", where);
    } else {
        ok = set_key(s, id, td_buf_str(&expanded), TD_FROM_FILE, where, err);
    }
    td_buf_fini(&expanded);
    free(where);
    return ok;
}

bool td_settings_read_file(td_settings *s, const char *path, td_error *err) {
    json_t *entries = td_properties_read(path, err), *value = NULL;
    if (!entries) return false;
    s->file = (td_document){td_strdup(path), entries};
    const char *key = NULL;
    json_object_foreach(entries, key, value) {
        if (!read_entry(s, path, key, json_string_value(value), err)) return false;
    }
    return true;
}

static bool read_own_variable(td_settings *s, const char *name, td_str value, td_error *err) {
    td_setting id = td_setting_find(offsetof(td_setting_row, env), td_str_of(name));
    return id == TD_SETTING_COUNT || value.len == 0 ||
           set_key(s, id, value, TD_FROM_ENV, name, err);
}

static bool read_ts_variable(td_settings *s, const char *name, td_str value, td_error *err) {
    if (strncmp(name, "TS_", 3) != 0 ||
        td_setting_find(offsetof(td_setting_row, env), td_str_of(name)) != TD_SETTING_COUNT)
        return true;

    const char *key = name + 3;
    td_setting id = td_setting_find(offsetof(td_setting_row, ts_env), td_str_of(name));
    if (id == TD_SETTING_COUNT) id = td_setting_find(KEY_COLUMN, td_str_of(key));
    if (id == TD_SETTING_COUNT) {
        /* Other programs use this prefix too, so only near misses and known keys are reported. */
        if (td_ignored_reason(td_ignored_keys, name)) key = name;
        if (td_ignored_reason(td_ignored_keys, key) ||
            td_setting_suggest(KEY_COLUMN, td_str_of(key)))
            warn_unused(name, key);
    } else if (!td_enabled(s, TD_S_ENABLE_ENVVARS) || id == TD_S_ENABLE_ENVVARS) {
        td_log(TD_WARN, "%s is ignored: set enable_envvars_config=true in the properties file",
               name);
    } else if (id == TD_S_USE_ENV_ALLOWED_URLS ||
               (id == TD_S_ALLOWED_URLS && !td_enabled(s, TD_S_USE_ENV_ALLOWED_URLS))) {
        td_log(TD_WARN, "%s is ignored: set use_env_allowed_urls=true in the properties file",
               name);
    } else if (td_setting_rows[id].type == TD_TYPE_INT && td_str_starts_i(value, "tcp://")) {
        td_log(TD_WARN, "%s is ignored: Kubernetes set it, for a service named ts", name);
    } else {
        return set_key(s, id, value, TD_FROM_TS_ENV, name, err);
    }
    return true;
}

typedef bool variable_reader(td_settings *s, const char *name, td_str value, td_error *err);

static bool read_variables(td_settings *s, variable_reader *read_variable, td_error *err) {
    bool ok = true;
    for (char **entry = environ; ok && *entry; entry++) {
        td_str value = td_str_of(*entry);
        char *name = td_str_dup(td_str_cut(&value, '='));
        ok = read_variable(s, name, value, err);
        free(name);
    }
    return ok;
}

bool td_settings_read_env(td_settings *s, td_error *err) {
    return read_variables(s, read_own_variable, err);
}

bool td_settings_read_ts_env(td_settings *s, td_error *err) {
    return read_variables(s, read_ts_variable, err);
}
