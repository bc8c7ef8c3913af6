#include "config/flags.h"

/* Negative numbers and sentences are values. */
static bool is_flag(const char *arg) {
    return arg[0] == '-' && arg[1] && (arg[1] < '0' || arg[1] > '9') &&
           arg[strcspn(arg, "= ")] != ' ';
}

static td_arg_kind find_flag(td_flag_reader *r) {
    bool ambiguous = false;
    r->flag = NULL;
    r->candidates.len = 0;
    for (const td_flag *f = r->flags; f < r->flags + r->flag_count; f++) {
        if (f->name.len < r->typed.len || memcmp(f->name.ptr, r->typed.ptr, r->typed.len) != 0)
            continue;
        if (f->name.len == r->typed.len) {
            r->flag = f;
            return TD_ARG_FLAG;
        }
        if (!f->by_prefix || r->typed.len <= 2) continue;
        td_buf_printf(&r->candidates, "%s%.*s", r->flag ? " " : "", TD_STR_ARG(f->name));
        ambiguous |= r->flag && r->flag->id != f->id;
        r->flag = f;
    }
    if (ambiguous) return TD_ARG_AMBIGUOUS;
    return r->flag ? TD_ARG_FLAG : TD_ARG_UNKNOWN;
}

/* `rest` is what follows the flag's name in its argument. */
static td_arg_kind take_value(td_flag_reader *r, const char *rest) {
    if (r->flag->kind == TD_FLAG_SWITCH && *rest != '=') {
        r->cluster = *rest ? rest : NULL;
        return TD_ARG_FLAG;
    }
    r->has_value = *rest != '\0';
    td_buf_add_str(&r->value, td_str_of(rest + (*rest == '=')));
    bool wants_more = !r->has_value;
    while (wants_more && r->at < r->argc && !is_flag(r->argv[r->at])) {
        td_buf_printf(&r->value, "%s%s", r->has_value ? "," : "", r->argv[r->at++]);
        r->has_value = true;
        wants_more = r->flag->kind == TD_FLAG_LIST;
    }
    return r->has_value ? TD_ARG_FLAG : TD_ARG_LACKS_VALUE;
}

static td_arg_kind read_letter(td_flag_reader *r, const char *letters) {
    r->cluster = NULL;
    r->letter[0] = '-';
    r->letter[1] = letters[0];
    r->typed = (td_str){r->letter, sizeof r->letter};
    if (find_flag(r) == TD_ARG_FLAG) return take_value(r, letters + 1);
    r->typed = (td_str){r->arg, strcspn(r->arg, "=")};
    return TD_ARG_UNKNOWN;
}

td_arg_kind td_flags_next(td_flag_reader *r) {
    r->value.len = 0;
    r->has_value = false;
    if (r->cluster) return read_letter(r, r->cluster);
    if (!r->flags_ended && r->at < r->argc && strcmp(r->argv[r->at], "--") == 0) {
        r->flags_ended = true;
        r->at++;
    }
    if (r->at == r->argc) return TD_ARG_END;
    r->arg = r->argv[r->at++];
    if (r->flags_ended || !is_flag(r->arg)) return TD_ARG_POSITIONAL;
    if (r->arg[1] != '-') return read_letter(r, r->arg + 1);
    r->typed = (td_str){r->arg, strcspn(r->arg, "=")};
    td_arg_kind kind = find_flag(r);
    return kind == TD_ARG_FLAG ? take_value(r, r->arg + r->typed.len) : kind;
}

void td_flags_fini(td_flag_reader *r) {
    td_buf_fini(&r->value);
    td_buf_fini(&r->candidates);
}
