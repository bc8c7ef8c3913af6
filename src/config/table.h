/* The settings table. One row gives a setting's names in every source, its type, range, defaults
 * and help; parsing, precedence, `--help` and the reference page all derive from it. The rows are
 * in rows/, a file for each section of the help. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
#define ROW(id, ...) id,
#include "config/rows/all.def"
#undef ROW
    TD_SETTING_COUNT,
} td_setting;

/* The two front doors differ in nothing but their column of defaults. */
typedef enum { TD_DOOR_TORCHSERVE, TD_DOOR_SERVE, TD_DOOR_COUNT } td_door;

typedef enum {
    TD_TYPE_BOOL,
    TD_TYPE_INT,
    TD_TYPE_REAL,
    TD_TYPE_TEXT,
    TD_TYPE_PATH,   /* made absolute, since workers run in other folders */
    TD_TYPE_LIST,   /* comma-separated; its flag takes several arguments */
    TD_TYPE_MAP,    /* a JSON object, kept as its text; whoever uses it checks it */
    TD_TYPE_CHOICE, /* the number is the word's place in `choices` */
} td_setting_type;

typedef struct {
    const char *group; /* starts a section of the help */
    const char *key;   /* in a properties file; NULL for a flag that is only a flag */
    const char *flag, *alias;
    const char *env;        /* always read */
    const char *ts_env;     /* if it is not TS_ and the key in capitals */
    const char *worker_env; /* workers get the value in this variable */
    const char *yaml;       /* in a model's YAML and in the `models` JSON: a per-model setting */
    const char *param;      /* of a registration */
    td_setting_type type;
    int64_t min, max;
    const char *choices;                 /* "a|b|c" */
    const char *defaults[TD_DOOR_COUNT]; /* the second is NULL where it equals the first */
    const char *metavar, *help;
    bool torchserve_flag; /* any unambiguous prefix of it works, as in TorchServe */
    bool zero_is_unset;   /* for one model, 0 leaves the server's value */
    bool for_workers;     /* travels in the LOAD document, under its key */
    bool has_urls;        /* it is shown and stored without their passwords and queries */
    bool secret;          /* never shown, and hidden from workers */
} td_setting_row;

extern const td_setting_row td_setting_rows[TD_SETTING_COUNT];

/* What TorchServe reads and torchd does not: accepted, and named as ignored. */
typedef struct {
    const char *names; /* separated by spaces: keys, flags that take a value, or YAML keys */
    const char *reason;
} td_ignored_row;

extern const td_ignored_row td_ignored_keys[], td_ignored_flags[], td_ignored_yaml[];

/* The reason, or NULL if `rows`, which end in an empty one, lack the name in any letter case. */
const char *td_ignored_reason(const td_ignored_row *rows, const char *name);
const char *td_setting_default(td_setting id, td_door door);
