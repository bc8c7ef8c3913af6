#include "config/settings.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/guess.h"
#include "base/json.h"
#include "base/text.h"

static bool parse_real(const td_setting_row *row, td_str text) {
    char *copy = td_str_dup(text), *end = NULL;
    double value = strtod(copy, &end);
    bool ok = text.len && !*end && value >= (double)row->min && value <= (double)row->max;
    free(copy);
    return ok;
}

static bool parse_choice(const td_setting_row *row, td_str text, int64_t *number) {
    char *word = td_str_dup(text);
    bool found = false;
    td_str choices = td_str_of(row->choices);
    for (int64_t place = 0; !found && choices.len; place++) {
        found = td_str_is_i(td_str_cut(&choices, '|'), word);
        *number = place;
    }
    free(word);
    return found;
}

static bool parse(const td_setting_row *row, td_str text, int64_t *number, td_error *err) {
    switch (row->type) {
    case TD_TYPE_BOOL:
        *number = td_str_is_i(text, "true");
        return *number || td_str_is_i(text, "false") ||
               td_fail(err, TD_INVALID, "expected true or false, got '%.*s'", TD_STR_ARG(text));
    case TD_TYPE_INT:
        return (td_str_to_int(text, number) && *number >= row->min && *number <= row->max) ||
               td_fail(err, TD_INVALID,
                       "expected a whole number from %" PRId64 " to %" PRId64 ", got '%.*s'",
                       row->min, row->max, TD_STR_ARG(text));
    case TD_TYPE_REAL:
        return parse_real(row, text) ||
               td_fail(err, TD_INVALID,
                       "expected a number from %" PRId64 " to %" PRId64 ", got '%.*s'", row->min,
                       row->max, TD_STR_ARG(text));
    case TD_TYPE_CHOICE:
        return parse_choice(row, text, number) ||
               td_fail(err, TD_INVALID, "expected one of %s, got '%.*s'", row->choices,
                       TD_STR_ARG(text));
    default:
        return true;
    }
}

static char *canonical(const td_setting_row *row, td_str text) {
    char *copy = td_str_dup(text);
    for (char *c = copy; row->type == TD_TYPE_CHOICE && *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (row->type != TD_TYPE_PATH || !*copy) return copy;
    char *absolute = td_absolute_path(copy);
    free(copy);
    return absolute;
}

bool td_settings_set(td_settings *s, td_setting id, td_str text, td_source source, td_error *err) {
    const td_setting_row *row = &td_setting_rows[id];
    int64_t number = 0;
    text = td_text_trim(text);
    /* Templates of properties files leave `service_envelope=` empty, which TorchServe takes. */
    if (row->type == TD_TYPE_CHOICE && text.len == 0) text = td_str_of(row->defaults[0]);
    if (!parse(row, text, &number, err)) return false;

    if (row->yaml && source == TD_FROM_TS_ENV) source = TD_FROM_ENV;
    bool for_one_model = source >= TD_FROM_MODELS_JSON && source != TD_FROM_FLAG;
    td_value *value = &s->values[id];
    if (source < value->source || (for_one_model && row->zero_is_unset && number == 0)) return true;
    char *copy = canonical(row, text);
    free(value->text);
    *value = (td_value){copy, number, source, NULL};
    return true;
}

bool td_settings_fill(td_settings *s, td_setting id, td_str text, const char *filled_by,
                      td_error *err) {
    if (!td_settings_set(s, id, text, TD_FROM_ENV, err)) return false;
    if (td_source_of(s, id) == TD_FROM_ENV) s->values[id].filled_by = filled_by;
    return true;
}

void td_settings_init(td_settings *s, td_door door) {
    *s = (td_settings){0};
    td_settings_change_door(s, door);
}

void td_settings_change_door(td_settings *s, td_door door) {
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        td_error err;
        bool valid =
            td_settings_set(s, id, td_str_of(td_setting_default(id, door)), TD_FROM_DEFAULT, &err);
        assert(valid);
        (void)valid;
    }
}

void td_settings_revert(td_settings *s, td_setting id, const td_settings *from) {
    free(s->values[id].text);
    s->values[id] = from->values[id];
    s->values[id].text = td_strdup(from->values[id].text);
}

static td_document document_copy(td_document d) {
    return (td_document){d.path ? td_strdup(d.path) : NULL, json_incref(d.entries)};
}

static void document_fini(td_document d) {
    free(d.path);
    json_decref(d.entries);
}

void td_settings_copy(td_settings *to, const td_settings *from) {
    *to = *from;
    to->file = document_copy(from->file);
    to->snapshot = document_copy(from->snapshot);
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++)
        to->values[id].text = td_strdup(from->values[id].text);
}

void td_settings_fini(td_settings *s) {
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) free(s->values[id].text);
    document_fini(s->file);
    document_fini(s->snapshot);
    *s = (td_settings){0};
}

json_t *td_setting_json(const td_settings *s, td_setting id) {
    td_setting_type type = td_setting_rows[id].type;
    if (type == TD_TYPE_BOOL) return json_boolean(td_enabled(s, id));
    if (type == TD_TYPE_INT) return json_integer(s->values[id].number);
    return td_json_text(td_text(s, id));
}

static const char *name_in(td_setting id, td_name_column column) {
    return *(const char *const *)(const void *)((const char *)&td_setting_rows[id] + column);
}

td_setting td_setting_find(td_name_column column, td_str name) {
    td_setting id = 0;
    while (id < TD_SETTING_COUNT &&
           !(name_in(id, column) && td_str_is_i(name, name_in(id, column))))
        id++;
    return id;
}

const char *td_setting_suggest(td_name_column column, td_str name) {
    td_guess guess = {.typed = name};
    bool is_flag = column == offsetof(td_setting_row, flag);
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++)
        (is_flag ? td_guess_offer_or_start : td_guess_offer)(&guess, name_in(id, column));
    return guess.best;
}
