/* Splits a command line into flags and values as Python's argparse does: `--flag value`,
 * `--flag=value`, `-fv1`, and unambiguous prefixes. What they mean, and how a mistake is worded,
 * is the caller's business. */
#pragma once

#include "base/buf.h"

typedef enum { TD_FLAG_SWITCH, TD_FLAG_VALUE, TD_FLAG_LIST } td_flag_kind;

typedef struct {
    td_str name; /* with its dashes; an empty one matches nothing */
    size_t id;   /* the caller's, shared by the names of one flag */
    td_flag_kind kind;
    bool by_prefix;
} td_flag;

typedef enum {
    TD_ARG_END,
    TD_ARG_POSITIONAL,
    TD_ARG_FLAG,
    TD_ARG_UNKNOWN,
    TD_ARG_AMBIGUOUS,
    TD_ARG_LACKS_VALUE,
} td_arg_kind;

/* Set the first four fields and zero the rest. */
typedef struct {
    const td_flag *flags;
    size_t flag_count;
    int argc;
    char **argv;

    /* What `td_flags_next` found. */
    char *arg;           /* the whole argument */
    td_str typed;        /* the flag in it, as it was typed */
    const td_flag *flag; /* with TD_ARG_FLAG and TD_ARG_LACKS_VALUE */
    bool has_value;      /* a switch has one only after `=` */
    td_buf value;        /* a list's items are joined with commas */
    td_buf candidates;   /* with TD_ARG_AMBIGUOUS: the names, separated by spaces */

    int at;
    const char *cluster; /* the letters of `-abc` that are still to be read */
    char letter[2];
    bool flags_ended;
} td_flag_reader;

td_arg_kind td_flags_next(td_flag_reader *r);
void td_flags_fini(td_flag_reader *r);
