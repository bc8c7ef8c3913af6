/* The command line of a tool that has no settings. One row gives a flag's parsing and its help;
 * mistakes are worded as Python's argparse words them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *flag, *letter;
    const char *metavar; /* NULL for a switch */
    const char *choices; /* "a|b|c"; the first is the default */
    bool required;
    bool ours; /* not the original tool's, so it does not match by prefix */
    const char *help;
} td_option;

typedef struct {
    char *text;    /* NULL if the flag was not given and has no choices */
    size_t choice; /* the text's place in `choices` */
} td_option_value;

typedef struct {
    const char *name, *summary;
    const td_option *options;
    size_t count;
} td_tool;

/* Fills `values`, which has one for each option. False if the command is over already, with
 * `status`: after --help or a usage error. Call `td_options_fini` either way. */
bool td_options_parse(const td_tool *tool, int argc, char **argv, td_option_value *values,
                      int *status);
void td_options_fini(const td_tool *tool, td_option_value *values);
