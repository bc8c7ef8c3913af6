#include "usage/arguments.h"

#include <assert.h>
#include <stdlib.h>

#include "base/guess.h"
#include "config/flags.h"

typedef struct {
    td_arguments *arguments;
    const td_command *command;
    bool as_argparse;
    size_t operand_count;
    td_buf mistake, strays;
} reading;

static void add_names(td_buf *out, const td_option *o) {
    td_buf_printf(out, "%s%s%s", td_str_of(o->alias).ptr, o->alias ? "/" : "", o->flag);
}

static void add_list(td_buf *out, td_str items, char separator, const char *quote) {
    while (items.len) {
        td_str item = td_str_cut(&items, separator);
        td_buf_printf(out, "%s%.*s%s%s", quote, TD_STR_ARG(item), quote, items.len ? ", " : "");
    }
}

/* "a, b or c" */
static void add_alternatives(td_buf *out, const char *choices) {
    for (td_str rest = td_str_of(choices); rest.len;) {
        td_buf_add_str(out, td_str_cut(&rest, '|'));
        if (rest.len) td_buf_printf(out, strchr(rest.ptr, '|') ? ", " : " or ");
    }
}

/* False if it is none of the choices, which may be NULL. */
static bool set_value(td_option_value *value, td_str text, const char *choices) {
    free(value->text);
    *value = (td_option_value){td_str_dup(text), 0};
    for (td_str rest = td_str_of(choices); rest.len; value->choice++)
        if (td_str_eq(td_str_cut(&rest, '|'), text)) return true;
    return !choices;
}

static void take_option(reading *r, const td_flag_reader *flags) {
    const td_option *o = &r->command->options[flags->flag->id];
    td_option_value *value = &r->arguments->values[flags->flag->id];
    bool fits = flags->has_value == (o->metavar != NULL);
    if (set_value(value, td_buf_str(&flags->value), o->choices) && fits) return;
    td_buf *out = &r->mistake;
    if (!fits && !r->as_argparse) {
        td_buf_printf(out, "%s %s value", o->flag, o->metavar ? "needs a" : "takes no");
        if (o->metavar && flags->at < flags->argc)
            td_buf_printf(out, "; write one that starts with a dash as %s=%s", o->flag, o->metavar);
        return;
    }
    td_buf_printf(out, "argument ");
    add_names(out, o);
    if (fits) {
        td_buf_printf(out, ": invalid choice: '%s' (choose from ", value->text);
        add_list(out, td_str_of(o->choices), '|', "'");
        td_buf_add_char(out, ')');
    } else if (o->metavar) {
        td_buf_printf(out, ": expected one argument");
    } else {
        td_buf_printf(out, ": ignored explicit argument '%s'", value->text);
    }
}

static void take_operand(reading *r, const char *word) {
    size_t at = r->operand_count++;
    const td_operand *o = at < TD_MAX_OPERANDS ? &r->command->operands[at] : NULL;
    if (!o || !o->name) {
        td_buf_printf(&r->mistake, "unexpected '%s'", word);
    } else if (!set_value(&r->arguments->operands[at], td_str_of(word), o->choices)) {
        td_buf_printf(&r->mistake, "%s takes ", r->command->name);
        add_alternatives(&r->mistake, o->choices);
        td_buf_printf(&r->mistake, ", not '%s'", word);
    }
}

/* Among its own options and the settings' flags. */
static const char *suggest_flag(const td_command *c, td_str typed) {
    size_t count = 0;
    td_option *flags = td_command_flags(c, TD_ALL_FLAGS, &count);
    td_guess guess = {.typed = typed};
    for (size_t i = 0; i < count; i++) td_guess_offer_or_start(&guess, flags[i].flag);
    td_guess_offer(&guess, "--help");
    free(flags);
    return guess.best;
}

static void take(reading *r, td_flag_reader *flags, td_arg_kind kind) {
    if (r->as_argparse && (kind == TD_ARG_POSITIONAL || kind == TD_ARG_UNKNOWN)) {
        td_buf_printf(&r->strays, " %s", flags->arg);
    } else if (kind == TD_ARG_POSITIONAL) {
        take_operand(r, flags->arg);
    } else if (kind == TD_ARG_UNKNOWN) {
        const char *guess = suggest_flag(r->command, flags->typed);
        td_buf_printf(&r->mistake, "unknown flag %.*s%s%s%s", TD_STR_ARG(flags->typed),
                      TD_GUESS_ARG(guess));
    } else if (kind == TD_ARG_AMBIGUOUS) {
        td_buf_printf(&r->mistake, "ambiguous option: %s could match ", flags->arg);
        add_list(&r->mistake, td_buf_str(&flags->candidates), ' ', "");
    } else if (flags->flag->id == r->command->option_count) {
        r->arguments->wants_help = true;
    } else {
        take_option(r, flags);
    }
}

static void complete(reading *r) {
    const td_command *c = r->command;
    td_buf *out = &r->mistake;
    for (size_t i = 0; i < c->option_count; i++) {
        const td_option *o = &c->options[i];
        td_option_value *value = &r->arguments->values[i];
        if (!value->text && o->fallback) set_value(value, td_str_of(o->fallback), o->choices);
        if (value->text || !o->required) continue;
        td_buf_printf(out, "%s", out->len ? ", " : "the following arguments are required: ");
        add_names(out, o);
    }
    if (out->len) return;
    const td_operand *next = &c->operands[TD_MIN(r->operand_count, (size_t)TD_MAX_OPERANDS)];
    if (r->strays.len) {
        td_buf_printf(out, "unrecognized arguments:%s", td_buf_cstr(&r->strays));
    } else if (r->operand_count < TD_MAX_OPERANDS && next->required) {
        td_buf_printf(out, "%s needs %s", c->name, next->choices ? "" : "a ");
        add_alternatives(out, next->choices ? next->choices : next->name);
    }
}

bool td_arguments_read(td_arguments *a, const td_command *c, bool as_argparse, int argc,
                       char **argv, td_error *err) {
    assert(c->option_count <= TD_MAX_OPTIONS);
    *a = (td_arguments){0};
    /* A flag's id is its option's place; --help comes after them. */
    td_flag names[2 * (TD_MAX_OPTIONS + 1)];
    td_flag_reader flags = {.flags = names, .argc = argc, .argv = argv};
    for (size_t id = 0; id <= c->option_count; id++) {
        const td_option help = {.flag = "--help", .alias = "-h", .by_prefix = c->link != NULL};
        const td_option *o = id < c->option_count ? &c->options[id] : &help;
        td_flag_kind kind = o->metavar ? TD_FLAG_VALUE : TD_FLAG_SWITCH;
        names[flags.flag_count++] = (td_flag){td_str_of(o->flag), id, kind, o->by_prefix};
        names[flags.flag_count++] = (td_flag){td_str_of(o->alias), id, kind, false};
    }
    reading r = {.arguments = a, .command = c, .as_argparse = as_argparse};
    for (td_arg_kind kind;
         !r.mistake.len && !a->wants_help && (kind = td_flags_next(&flags)) != TD_ARG_END;)
        take(&r, &flags, kind);
    if (!r.mistake.len && !a->wants_help) complete(&r);
    bool ok = !r.mistake.len || td_fail(err, TD_INVALID, "%s", td_buf_cstr(&r.mistake));
    td_buf_fini(&r.mistake);
    td_buf_fini(&r.strays);
    td_flags_fini(&flags);
    return ok;
}

void td_arguments_fini(td_arguments *a) {
    for (size_t i = 0; i < TD_MAX_OPTIONS; i++) free(a->values[i].text);
    for (size_t i = 0; i < TD_MAX_OPERANDS; i++) free(a->operands[i].text);
}

static const td_option *find_own(const td_command *c, td_str flag) {
    for (size_t i = 0; i < c->option_count; i++)
        if (td_str_is(flag, c->options[i].flag)) return &c->options[i];
    return NULL;
}

bool td_arguments_take_own(const td_command *c, td_option_taker *const *takers, void *request,
                           int *argc, char **argv, td_error *err) {
    for (size_t id = 0; id < c->option_count; id++)
        if (c->options[id].fallback && !takers[id](request, c->options[id].fallback, err))
            return false;
    int kept = 0;
    bool flags_ended = false;
    for (int i = 0; i < *argc; i++) {
        flags_ended |= strcmp(argv[i], "--") == 0;
        td_str typed = {argv[i], flags_ended ? 0 : strcspn(argv[i], "=")};
        const td_option *own = find_own(c, typed);
        if (!own) {
            /* The settings' parser would suggest only its own flags. */
            const char *guess = td_str_starts_i(typed, "--") ? suggest_flag(c, typed) : NULL;
            if (find_own(c, td_str_of(guess)))
                return td_fail(err, TD_INVALID, "unknown flag %.*s%s%s%s", TD_STR_ARG(typed),
                               TD_GUESS_ARG(guess));
            argv[kept++] = argv[i];
            continue;
        }
        const char *value = typed.ptr[typed.len] == '=' ? typed.ptr + typed.len + 1 : NULL;
        if (own->metavar && !value && i + 1 < *argc) value = argv[++i];
        if (!own->metavar != !value)
            return td_fail(err, TD_INVALID, "%s %s value", own->flag,
                           own->metavar ? "needs a" : "takes no");
        if (!takers[own - c->options](request, value, err)) return false;
    }
    *argc = kept;
    return true;
}

bool td_arguments_ask_for_help(int argc, char *const *argv) {
    for (int i = 0; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) return true;
    return false;
}
