#include "config/secrets.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"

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
