/* A value for every row of the table, with where it came from. The server has one set; each model
 * has a copy with its own sources laid over it. Sources may be applied in any order. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"
#include "config/table.h"

/* From the weakest to the strongest. */
typedef enum {
    TD_FROM_DEFAULT,
    TD_FROM_SNAPSHOT, /* a server-wide key of the snapshot that was found at start-up */
    TD_FROM_FILE,
    TD_FROM_ENV,
    TD_FROM_MODELS_JSON,
    TD_FROM_YAML,
    TD_FROM_MODELS_OVERRIDE, /* the `models` JSON, with overrideYaml */
    TD_FROM_FLAG,
    TD_FROM_TS_ENV, /* beats flags, as in TorchServe; for per-model rows it counts as TD_FROM_ENV */
    TD_FROM_RESTORED, /* a model's entry in a snapshot */
    TD_FROM_API,
} td_source;

typedef struct {
    char *text;
    int64_t number;
    td_source source;
    const char *filled_by; /* the sign of a platform that set it, such as a variable; or NULL */
} td_value;

/* A properties file as it was read; all zeros if none was. */
typedef struct {
    char *path;
    json_t *entries;
} td_document;

typedef struct {
    td_value values[TD_SETTING_COUNT];
    td_document file, snapshot;
} td_settings;

void td_settings_init(td_settings *s, td_door door);
/* Gives that door's default to each setting that no source has set. */
void td_settings_change_door(td_settings *s, td_door door);
void td_settings_copy(td_settings *to, const td_settings *from);
void td_settings_fini(td_settings *s);

/* Checks `text`, and takes it unless a stronger source has spoken. On failure nothing changes, and
 * the message says what is expected: the caller puts the setting's name before it. */
bool td_settings_set(td_settings *s, td_setting id, td_str text, td_source source, td_error *err);

/* As a variable would set it. `filled_by` must be a literal. */
bool td_settings_fill(td_settings *s, td_setting id, td_str text, const char *filled_by,
                      td_error *err);

/* Gives one setting the value and the source that it has in `from`. */
void td_settings_revert(td_settings *s, td_setting id, const td_settings *from);

/* Never NULL. */
static inline const char *td_text(const td_settings *s, td_setting id) {
    return s->values[id].text;
}

static inline uint64_t td_number(const td_settings *s, td_setting id) {
    return (uint64_t)s->values[id].number;
}

static inline bool td_enabled(const td_settings *s, td_setting id) {
    return s->values[id].number != 0;
}

static inline td_source td_source_of(const td_settings *s, td_setting id) {
    return s->values[id].source;
}

/* A new reference: a boolean, an integer, or else a string. */
json_t *td_setting_json(const td_settings *s, td_setting id);

/* Rows by one of their names, given as `offsetof(td_setting_row, key)` or the like. */
typedef size_t td_name_column;
/* In any letter case; TD_SETTING_COUNT if there is none. */
td_setting td_setting_find(td_name_column column, td_str name);
/* The name that `name` is likely a slip for, or NULL. */
const char *td_setting_suggest(td_name_column column, td_str name);
