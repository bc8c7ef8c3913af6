#include "cli/options.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "config/flags.h"

static void print_usage(const td_tool *tool, FILE *out) {
    fprintf(out, "usage: %s", tool->name);
    for (const td_option *o = tool->options; o < tool->options + tool->count; o++)
        if (o->required) fprintf(out, " %s %s", o->flag, o->metavar);
    fputs(" [FLAGS]\n", out);
}

static void print_help(const td_tool *tool) {
    print_usage(tool, stdout);
    printf("\n%s\n\n", tool->summary);
    for (const td_option *o = tool->options; o < tool->options + tool->count; o++) {
        int column =
            printf("  %s%s%s%s%s", o->flag, o->letter ? ", " : "", td_str_of(o->letter).ptr,
                   o->metavar ? " " : "", td_str_of(o->metavar).ptr);
        td_buf text = {0};
        td_buf_printf(&text, "%s", o->help);
        if (o->choices)
            td_buf_printf(&text, ": %s [%.*s]", o->choices, (int)strcspn(o->choices, "|"),
                          o->choices);
        td_cli_print_wrapped(column, td_buf_str(&text));
        td_buf_fini(&text);
    }
}

static void add_names(td_buf *out, const td_option *o) {
    td_buf_printf(out, "%s%s%s", td_str_of(o->letter).ptr, o->letter ? "/" : "", o->flag);
}

static void add_list(td_buf *out, td_str items, char separator, const char *quote) {
    while (items.len) {
        td_str item = td_str_cut(&items, separator);
        td_buf_printf(out, "%s%.*s%s%s", quote, TD_STR_ARG(item), quote, items.len ? ", " : "");
    }
}

static bool find_choice(const td_option *o, td_option_value *value) {
    value->choice = 0;
    for (td_str rest = td_str_of(o->choices); rest.len; value->choice++)
        if (td_str_is(td_str_cut(&rest, '|'), value->text)) return true;
    return false;
}

static void take(const td_option *o, const td_flag_reader *r, td_option_value *value,
                 td_buf *mistake) {
    free(value->text);
    value->text = td_str_dup(td_buf_str(&r->value));
    bool fits = r->has_value == (o->metavar != NULL);
    if (fits && (!o->choices || find_choice(o, value))) return;
    td_buf_printf(mistake, "argument ");
    add_names(mistake, o);
    if (fits) {
        td_buf_printf(mistake, ": invalid choice: '%s' (choose from ", value->text);
        add_list(mistake, td_str_of(o->choices), '|', "'");
        td_buf_add_char(mistake, ')');
    } else if (o->metavar) {
        td_buf_printf(mistake, ": expected one argument");
    } else {
        td_buf_printf(mistake, ": ignored explicit argument '%s'", value->text);
    }
}

static void complete(const td_tool *tool, td_option_value *values, td_buf *mistake) {
    for (size_t i = 0; i < tool->count; i++) {
        const td_option *o = &tool->options[i];
        if (values[i].text) continue;
        if (o->choices) values[i].text = td_str_dup((td_str){o->choices, strcspn(o->choices, "|")});
        if (!o->required) continue;
        td_buf_printf(mistake, "%s",
                      mistake->len ? ", " : "the following arguments are required: ");
        add_names(mistake, o);
    }
}

/* A flag's id is its option's place; --help comes after them. */
static td_flag *list_flags(const td_tool *tool, size_t *count) {
    td_flag *flags = td_calloc(2 * (tool->count + 1), sizeof *flags);
    *count = 0;
    for (size_t id = 0; id <= tool->count; id++) {
        static const td_option help = {.flag = "--help", .letter = "-h"};
        const td_option *o = id < tool->count ? &tool->options[id] : &help;
        td_flag_kind kind = o->metavar ? TD_FLAG_VALUE : TD_FLAG_SWITCH;
        flags[(*count)++] = (td_flag){td_str_of(o->flag), id, kind, !o->ours};
        flags[(*count)++] = (td_flag){td_str_of(o->letter), id, kind, false};
    }
    return flags;
}

bool td_options_parse(const td_tool *tool, int argc, char **argv, td_option_value *values,
                      int *status) {
    memset(values, 0, tool->count * sizeof *values);
    td_flag_reader r = {.argc = argc, .argv = argv};
    td_flag *flags = list_flags(tool, &r.flag_count);
    r.flags = flags;
    td_buf mistake = {0}, strays = {0};
    bool wants_help = false;
    for (td_arg_kind kind;
         !mistake.len && !wants_help && (kind = td_flags_next(&r)) != TD_ARG_END;) {
        if (kind == TD_ARG_POSITIONAL || kind == TD_ARG_UNKNOWN) {
            td_buf_printf(&strays, " %s", r.arg);
        } else if (kind == TD_ARG_AMBIGUOUS) {
            td_buf_printf(&mistake, "ambiguous option: %s could match ", r.arg);
            add_list(&mistake, td_buf_str(&r.candidates), ' ', "");
        } else if (r.flag->id == tool->count) {
            wants_help = true;
        } else {
            take(&tool->options[r.flag->id], &r, &values[r.flag->id], &mistake);
        }
    }
    if (!mistake.len) complete(tool, values, &mistake);
    if (!mistake.len && strays.len)
        td_buf_printf(&mistake, "unrecognized arguments:%s", td_buf_cstr(&strays));

    *status = 0;
    if (wants_help) {
        print_help(tool);
    } else if (mistake.len) {
        print_usage(tool, stderr);
        fprintf(stderr, "%s: error: %s\n", tool->name, td_buf_cstr(&mistake));
        *status = TD_EXIT_USAGE;
    }
    td_buf_fini(&mistake);
    td_buf_fini(&strays);
    td_flags_fini(&r);
    free(flags);
    return !wants_help && *status == 0;
}

void td_options_fini(const td_tool *tool, td_option_value *values) {
    for (size_t i = 0; i < tool->count; i++) free(values[i].text);
}
