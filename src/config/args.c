/* The command line, read as Python's argparse reads TorchServe's. */
#include "base/buf.h"
#include "base/log.h"
#include "config/sources.h"

typedef struct {
    td_setting id;       /* TD_SETTING_COUNT for an ignored flag */
    const char *ignored; /* the reason */
    td_str name;
} flag;

typedef struct {
    td_str typed;
    flag found;
    size_t count;
    bool exact;
    td_buf candidates;
} search;

/* Only TorchServe's flags match by prefix: a prefix of ours would break with the next new flag. */
static void consider(search *s, flag candidate, bool by_prefix) {
    if (s->exact || candidate.name.len < s->typed.len ||
        memcmp(candidate.name.ptr, s->typed.ptr, s->typed.len) != 0)
        return;
    s->exact = candidate.name.len == s->typed.len;
    if (!s->exact && !(by_prefix && s->typed.len > 2)) return;
    bool again = s->count && candidate.id == s->found.id && candidate.ignored == s->found.ignored;
    s->count = s->exact ? 1 : s->count + !again;
    s->found = candidate;
    td_buf_printf(&s->candidates, " %.*s", TD_STR_ARG(candidate.name));
}

static bool find_flag(td_str typed, flag *found, td_error *err) {
    search s = {.typed = typed};
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const td_setting_row *row = &td_setting_rows[id];
        consider(&s, (flag){id, NULL, td_str_of(row->flag)}, row->torchserve_flag);
        consider(&s, (flag){id, NULL, td_str_of(row->alias)}, row->torchserve_flag);
    }
    for (const td_ignored_row *row = td_ignored_flags; row->names; row++)
        for (td_str names = td_str_of(row->names); names.len;)
            consider(&s, (flag){TD_SETTING_COUNT, row->reason, td_str_cut(&names, ' ')}, true);

    *found = s.found;
    if (s.count > 1) {
        td_fail(err, TD_INVALID, "%.*s could be any of%s", TD_STR_ARG(typed),
                td_buf_cstr(&s.candidates));
    } else if (s.count == 0) {
        const char *guess = td_setting_suggest(offsetof(td_setting_row, flag), typed);
        td_fail(err, TD_INVALID, "unknown flag %.*s%s%s%s", TD_STR_ARG(typed),
                guess ? "; did you mean " : "", guess ? guess : "", guess ? "?" : "");
    }
    td_buf_fini(&s.candidates);
    return s.count == 1;
}

static bool is_flag(const char *arg) {
    return arg[0] == '-' && arg[1] && (arg[1] < '0' || arg[1] > '9');
}

/* Takes the flag at `argv[*at]` and its values, and leaves `at` on the last of them. */
static bool read_flag(td_settings *s, int argc, char **argv, int *at, td_error *err) {
    td_str attached = td_str_of(argv[*at]);
    bool has_value = strchr(argv[*at], '=') != NULL;
    flag f;
    if (!find_flag(td_str_cut(&attached, '='), &f, err)) return false;
    td_setting_type type = f.ignored ? TD_TYPE_TEXT : td_setting_rows[f.id].type;

    td_buf value = {0};
    td_buf_add_str(&value, type == TD_TYPE_BOOL && !has_value ? TD_STR("true") : attached);
    bool wants_more = type != TD_TYPE_BOOL && !has_value;
    while (wants_more && *at + 1 < argc && !is_flag(argv[*at + 1])) {
        td_buf_printf(&value, "%s%s", has_value ? "," : "", argv[++*at]);
        has_value = true;
        wants_more = type == TD_TYPE_LIST;
    }

    bool ok = true;
    if (type != TD_TYPE_BOOL && !has_value) {
        ok = td_fail(err, TD_INVALID, "%.*s needs a value", TD_STR_ARG(f.name));
    } else if (f.ignored) {
        td_log(TD_WARN, "%.*s is ignored: %s", TD_STR_ARG(f.name), f.ignored);
    } else if (!td_settings_set(s, f.id, td_buf_str(&value), TD_FROM_FLAG, err)) {
        ok = td_error_prefix(err, "%.*s: ", TD_STR_ARG(f.name));
    }
    td_buf_fini(&value);
    return ok;
}

bool td_settings_read_args(td_settings *s, int argc, char **argv, char **positional,
                           size_t *positional_count, td_error *err) {
    bool flags_ended = false;
    *positional_count = 0;
    for (int at = 0; at < argc; at++) {
        if (flags_ended || !is_flag(argv[at])) {
            positional[(*positional_count)++] = argv[at];
        } else if (strcmp(argv[at], "--") == 0) {
            flags_ended = true;
        } else if (!read_flag(s, argc, argv, &at, err)) {
            return false;
        }
    }
    return true;
}
