/* Where a value came from, in the user's terms. */
#include <ctype.h>
#include <stdlib.h>

#include "config/sources.h"

static char *variable_of(const td_setting_row *row, td_source source) {
    const char *own = row->env ? getenv(row->env) : NULL;
    if (source == TD_FROM_ENV && own && *own) return td_strdup(row->env);
    if (row->ts_env && getenv(row->ts_env)) return td_strdup(row->ts_env);
    char *name = td_format("TS_%s", row->key);
    for (char *c = name; *c; c++) *c = (char)toupper((unsigned char)*c);
    return name;
}

char *td_setting_origin(const td_settings *s, td_setting id) {
    const td_setting_row *row = &td_setting_rows[id];
    td_source source = td_source_of(s, id);
    if (s->values[id].filled_by) return td_strdup(s->values[id].filled_by);
    switch (source) {
    case TD_FROM_SNAPSHOT:
        return td_strdup(td_str_of(s->snapshot.path).ptr);
    case TD_FROM_FILE:
        return td_strdup(td_str_of(s->file.path).ptr);
    case TD_FROM_ENV:
    case TD_FROM_TS_ENV:
        return variable_of(row, source);
    case TD_FROM_MODELS_JSON:
    case TD_FROM_MODELS_OVERRIDE:
        return td_strdup("the models setting");
    case TD_FROM_YAML:
        return td_strdup("the model's YAML");
    case TD_FROM_FLAG:
        return td_strdup(td_str_of(row->flag).ptr);
    case TD_FROM_RESTORED:
        return td_strdup("model_snapshot");
    case TD_FROM_API:
        return td_strdup("the registration");
    default:
        return td_strdup("default");
    }
}
