/* The server's command line, as a source of settings. */
#include <stdlib.h>

#include "base/fs.h"
#include "base/guess.h"
#include "base/log.h"
#include "config/flags.h"
#include "config/sources.h"

/* A flag's id is its setting; past TD_SETTING_COUNT, its row among the ignored flags.
 * Only TorchServe's flags match by prefix: a prefix of ours would break with the next new flag. */
static td_flag *list_flags(size_t *count) {
    size_t room = (size_t)2 * TD_SETTING_COUNT;
    td_flag *flags = td_calloc(room, sizeof *flags);
    *count = 0;
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const td_setting_row *row = &td_setting_rows[id];
        td_flag_kind kind = row->type == TD_TYPE_LIST ? TD_FLAG_LIST : TD_FLAG_VALUE;
        if (row->type == TD_TYPE_BOOL) kind = TD_FLAG_SWITCH;
        flags[(*count)++] = (td_flag){td_str_of(row->flag), id, kind, row->torchserve_flag};
        flags[(*count)++] = (td_flag){td_str_of(row->alias), id, kind, row->torchserve_flag};
    }
    for (size_t i = 0; td_ignored_flags[i].names; i++) {
        for (td_str names = td_str_of(td_ignored_flags[i].names); names.len;) {
            flags = td_realloc(flags, ++room * sizeof *flags);
            flags[(*count)++] =
                (td_flag){td_str_cut(&names, ' '), TD_SETTING_COUNT + i, TD_FLAG_VALUE, true};
        }
    }
    return flags;
}

/* What these name goes unread, but scripts count on TorchServe's refusal to start without it. */
static void check_path(td_str flag, td_str value, td_error *missing) {
    char *path = td_str_dup(value), *absolute = td_absolute_path(path);
    if (td_str_is(flag, "--log-config") && *path && !td_is_file(path))
        td_fail(missing, TD_INTERNAL, "%.*s file not found: %s", TD_STR_ARG(flag), absolute);
    free(path);
    free(absolute);
}

static bool apply(td_settings *s, const td_flag_reader *r, td_error *missing, td_error *err) {
    const td_flag *f = r->flag;
    if (f->id >= TD_SETTING_COUNT) {
        check_path(f->name, td_buf_str(&r->value), missing);
        td_log(TD_WARN, "%.*s is ignored: %s", TD_STR_ARG(f->name),
               td_ignored_flags[f->id - TD_SETTING_COUNT].reason);
        return true;
    }
    td_str value = r->has_value ? td_buf_str(&r->value) : TD_STR("true");
    return td_settings_set(s, (td_setting)f->id, value, TD_FROM_FLAG, err) ||
           td_error_prefix(err, "%.*s: ", TD_STR_ARG(f->name));
}

static bool explain(td_flag_reader *r, td_arg_kind mistake, td_error *err) {
    if (mistake == TD_ARG_LACKS_VALUE)
        return td_fail(err, TD_INVALID, "%.*s needs a value", TD_STR_ARG(r->flag->name));
    if (mistake == TD_ARG_AMBIGUOUS)
        return td_fail(err, TD_INVALID, "%.*s could be any of %s", TD_STR_ARG(r->typed),
                       td_buf_cstr(&r->candidates));
    const char *guess = td_setting_suggest(offsetof(td_setting_row, flag), r->typed);
    return td_fail(err, TD_INVALID, "unknown flag %.*s%s%s%s", TD_STR_ARG(r->typed),
                   TD_GUESS_ARG(guess));
}

bool td_settings_read_args(td_settings *s, int argc, char **argv, char **positional,
                           size_t *positional_count, td_error *err) {
    td_flag_reader r = {.argc = argc, .argv = argv};
    td_flag *flags = list_flags(&r.flag_count);
    r.flags = flags;
    *positional_count = 0;
    td_error missing = {0};
    bool ok = true;
    for (td_arg_kind kind; ok && (kind = td_flags_next(&r)) != TD_ARG_END;) {
        if (kind == TD_ARG_POSITIONAL) {
            positional[(*positional_count)++] = r.arg;
        } else {
            ok = kind == TD_ARG_FLAG ? apply(s, &r, &missing, err) : explain(&r, kind, err);
        }
    }
    td_flags_fini(&r);
    free(flags);
    bool starts =
        !td_enabled(s, TD_S_STOP) && !td_enabled(s, TD_S_HELP) && !td_enabled(s, TD_S_VERSION);
    if (!ok || !starts || missing.code == TD_OK) return ok;
    *err = missing;
    return false;
}
