/* The command line of torchd export. */
#pragma once

#include "usage/arguments.h"

typedef struct {
    const char *model; /* NULL only beside --model-file */
    td_arguments arguments;
} td_export_request;

/* False if the command is over already, with `status`. Call `_fini` either way. */
bool td_export_request_init(td_export_request *r, int argc, char **argv, int *status);
void td_export_request_fini(td_export_request *r);

/* NULL if it was not given. */
static inline const char *td_export_flag(const td_export_request *r, td_export_option id) {
    return r->arguments.values[id].text;
}

static inline const char *td_export_flag_name(td_export_option id) {
    return td_commands[TD_COMMAND_EXPORT].options[id].flag;
}
