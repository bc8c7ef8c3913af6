/* Reads a command line by its row of the table. A mistake is TD_INVALID. */
#pragma once

#include "base/error.h"
#include "usage/commands.h"

typedef struct {
    char *text;    /* NULL if it was not given and has no fallback */
    size_t choice; /* the text's place in `choices` */
} td_option_value;

typedef struct {
    td_option_value values[TD_MAX_OPTIONS], operands[TD_MAX_OPERANDS];
    bool wants_help; /* then the rest is incomplete */
} td_arguments;

/* For a command that takes no settings. `as_argparse` finds and words every mistake as the original
 * archivers do. Call `_fini` either way. */
bool td_arguments_read(td_arguments *a, const td_command *c, bool as_argparse, int argc,
                       char **argv, td_error *err);
void td_arguments_fini(td_arguments *a);

/* `value` is borrowed from `argv` or the table, and is NULL for a switch. */
typedef bool td_option_taker(void *request, const char *value, td_error *err);

/* For a command that takes settings too: hands its own options to their takers, fallbacks first,
 * and leaves the rest in `argv`. */
bool td_arguments_take_own(const td_command *c, td_option_taker *const *takers, void *request,
                           int *argc, char **argv, td_error *err);

bool td_arguments_ask_for_help(int argc, char *const *argv);
