/* The command line of torchd export. */
#pragma once

#include "cli/options.h"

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

typedef struct {
    const char *model; /* NULL only beside --model-file */
    td_option_value values[TD_EXPORT_OPTION_COUNT];
} td_export_request;

extern const td_option td_export_options[TD_EXPORT_OPTION_COUNT];

/* False if the command is over already, with `status`. Call `_fini` either way. */
bool td_export_request_init(td_export_request *r, int argc, char **argv, int *status);
void td_export_request_fini(td_export_request *r);

/* NULL if it was not given. */
static inline const char *td_export_flag(const td_export_request *r, td_export_option id) {
    return r->values[id].text;
}
