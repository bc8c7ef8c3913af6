/* The flags that commands have besides those of the settings table. An id is a place in its
 * command's `options`. */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *group; /* starts a section of the help */
    const char *flag, *alias;
    const char *metavar;  /* NULL for a switch */
    const char *choices;  /* "a|b|c" */
    const char *fallback; /* the value when it is not given, or NULL */
    bool required;
    bool by_prefix; /* as in the tool that the command stands in for */
    const char *help;
} td_option;

enum { TD_MAX_OPTIONS = 16 };

/* Both of the commands that call a server start with these. */
enum {
    TD_REMOTE_URL,
    TD_REMOTE_PORT,
    TD_REMOTE_KEY_FILE,
    TD_REMOTE_CACERT,
    TD_REMOTE_INSECURE,
    TD_REMOTE_TIMEOUT,
    TD_REMOTE_OPTION_COUNT,
};

enum { TD_MODELS_JSON = TD_REMOTE_OPTION_COUNT, TD_MODELS_OPTION_COUNT };

enum {
    TD_PREDICT_DATA = TD_REMOTE_OPTION_COUNT,
    TD_PREDICT_CONTENT_TYPE,
    TD_PREDICT_VERSION,
    TD_PREDICT_OUTPUT,
    TD_PREDICT_OPTION_COUNT,
};

enum {
    TD_CHECK_INPUT,
    TD_CHECK_CONTENT_TYPE,
    TD_CHECK_AGAINST,
    TD_CHECK_TOLERANCE,
    TD_CHECK_OPTION_COUNT,
};

enum {
    TD_BENCH_INPUT,
    TD_BENCH_CONTENT_TYPE,
    TD_BENCH_P99,
    TD_BENCH_SECONDS,
    TD_BENCH_WORKERS,
    TD_BENCH_THREADS,
    TD_BENCH_BATCH_SIZE,
    TD_BENCH_OPTION_COUNT,
};

typedef enum {
    TD_EXPORT_FORMAT,
    TD_EXPORT_INPUT,
    TD_EXPORT_SHAPE,
    TD_EXPORT_DYNAMIC_DIMS,
    TD_EXPORT_MAX_BATCH,
    TD_EXPORT_TOLERANCE,
    TD_EXPORT_HANDLER,
    TD_EXPORT_NAME,
    TD_EXPORT_VERSION,
    TD_EXPORT_MODEL_FILE,
    TD_EXPORT_EXTRA_FILES,
    TD_EXPORT_CONFIG_FILE,
    TD_EXPORT_PATH,
    TD_EXPORT_FORCE,
    TD_EXPORT_PYTHON,
    TD_EXPORT_TS_CONFIG,
    TD_EXPORT_OPTION_COUNT,
} td_export_option;

enum {
    TD_MAR_NAME,
    TD_MAR_SERIALIZED_FILE,
    TD_MAR_MODEL_FILE,
    TD_MAR_HANDLER,
    TD_MAR_EXTRA_FILES,
    TD_MAR_KEEP_PATHS,
    TD_MAR_RUNTIME,
    TD_MAR_EXPORT_PATH,
    TD_MAR_FORMAT,
    TD_MAR_FORCE,
    TD_MAR_VERSION,
    TD_MAR_REQUIREMENTS_FILE,
    TD_MAR_CONFIG_FILE,
    TD_MAR_OPTION_COUNT,
};

enum {
    TD_WAR_NAME,
    TD_WAR_SPEC_FILE,
    TD_WAR_HANDLER,
    TD_WAR_EXPORT_PATH,
    TD_WAR_FORCE,
    TD_WAR_EXTRA_FILES,
    TD_WAR_KEEP_PATHS,
    TD_WAR_OPTION_COUNT,
};

enum { TD_CONFIG_JSON, TD_CONFIG_OPTION_COUNT };
enum { TD_HELP_ALL, TD_HELP_OPTION_COUNT };
