/* The settings table. One row gives a setting's names in every source, its type, range, defaults
 * and help; parsing, precedence, `--help` and the reference page all derive from it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    TD_S_HELP,
    TD_S_VERSION,
    TD_S_START,
    TD_S_STOP,
    TD_S_FOREGROUND,
    TD_S_CONFIG_FILE,
    TD_S_NO_SNAPSHOTS,

    TD_S_HOST,
    TD_S_PORT,
    TD_S_INFERENCE_ADDRESS,
    TD_S_MANAGEMENT_ADDRESS,
    TD_S_METRICS_ADDRESS,
    TD_S_ENABLE_METRICS_API,
    TD_S_MODEL_STORE,
    TD_S_LOAD_MODELS,
    TD_S_MODELS,
    TD_S_ENABLE_MODEL_API,
    TD_S_EXIT_ON_LOAD_FAILURE,
    TD_S_ENABLE_ENVVARS,

    TD_S_DISABLE_TOKENS,
    TD_S_TRUST_LOOPBACK,
    TD_S_INFERENCE_KEY,
    TD_S_MANAGEMENT_KEY,
    TD_S_KEY_FILE,
    TD_S_TOKEN_MINUTES,
    TD_S_HIDDEN_ENV_VARS,
    TD_S_PRIVATE_KEY_FILE,
    TD_S_CERTIFICATE_FILE,
    TD_S_KEYSTORE,
    TD_S_KEYSTORE_PASS,
    TD_S_CORS_ORIGIN,
    TD_S_CORS_METHODS,
    TD_S_CORS_HEADERS,

    TD_S_WORKERS,
    TD_S_MAX_WORKERS,
    TD_S_BATCH_SIZE,
    TD_S_MAX_BATCH_DELAY,
    TD_S_ADAPTIVE_BATCHING,
    TD_S_ISOLATE_BATCH_ERRORS,
    TD_S_QUEUE_SIZE,
    TD_S_QUEUE_TIMEOUT,
    TD_S_CLIENT_TIMEOUT,
    TD_S_RESPONSE_TIMEOUT,
    TD_S_STARTUP_TIMEOUT,
    TD_S_RETRY_WINDOW,
    TD_S_PYTHON,
    TD_S_THREADS,
    TD_S_GPU_COUNT,
    TD_S_DEVICE_TYPE,
    TD_S_DEVICE_IDS,
    TD_S_ONNXRUNTIME_LIBRARY,

    TD_S_DEFAULT_HANDLER,
    TD_S_ENVELOPE,
    TD_S_DECODE_INPUT,
    TD_S_LIMIT_IMAGE_PIXELS,
    TD_S_COMPACT_JSON,
    TD_S_DETECT_FORMS,
    TD_S_LEGACY_CACHE_HEADERS,
    TD_S_HANDLER_ERROR_STATUS,
    TD_S_QUEUE_FULL_STATUS,
    TD_S_BAD_KEY_STATUS,

    TD_S_MAX_REQUEST_SIZE,
    TD_S_MAX_RESPONSE_SIZE,
    TD_S_MAX_HEAD_SIZE,
    TD_S_MAX_BUFFERED_SIZE,
    TD_S_MAX_UNPACKED_SIZE,
    TD_S_UNPACK_TIMEOUT,
    TD_S_MAX_CONNECTIONS,
    TD_S_IDLE_TIMEOUT,
    TD_S_UPLOAD_TIMEOUT,
    TD_S_DRAIN_TIMEOUT,
    TD_S_SHUTDOWN_TIMEOUT,
    TD_S_LOG_LEVEL,
    TD_S_ACCESS_LOG,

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
    TD_TYPE_CHOICE, /* the number is the word's place in `choices` */
} td_setting_type;

typedef struct {
    const char *group; /* starts a section of the help */
    const char *key;   /* in a properties file; NULL for a flag that is only a flag */
    const char *flag, *alias;
    const char *env;    /* always read */
    const char *ts_env; /* if it is not TS_ and the key in capitals */
    const char *yaml;   /* in a model's YAML and in the `models` JSON: a per-model setting */
    const char *param;  /* of a registration */
    td_setting_type type;
    int64_t min, max;
    const char *choices;                 /* "a|b|c" */
    const char *defaults[TD_DOOR_COUNT]; /* the second is NULL where it equals the first */
    const char *metavar, *help;
    bool torchserve_flag; /* any unambiguous prefix of it works, as in TorchServe */
    bool zero_is_unset;   /* for one model, 0 leaves the server's value */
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
