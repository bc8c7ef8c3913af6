#include "worker/section.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json.h"

td_section td_section_of(const td_worker_config *config, const char *name, td_error *err) {
    const json_t *value = json_object_get(json_object_get(config->document, "model_config"), name);
    return (td_section){name, json_is_null(value) ? NULL : value, err};
}

const json_t *td_section_get(const td_section *s, const char *key) {
    const json_t *value = json_object_get(s->value, key);
    return json_is_null(value) ? NULL : value;
}

bool td_section_refuse(const td_section *s, const char *key, const char *expected) {
    td_buf found = {0};
    td_json_write(&found, key ? td_section_get(s, key) : s->value,
                  JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    td_fail(s->err, TD_INVALID_MODEL, "%s%s%s in the model's YAML must be %s, but is %.200s",
            s->name, key ? "." : "", key ? key : "", expected, td_buf_cstr(&found));
    td_buf_fini(&found);
    return false;
}

/* -1 if it is not there. */
static int place_of(const char *word, const char *words, bool any_case) {
    td_str rest = td_str_of(words);
    for (int place = 0; rest.len; place++) {
        td_str each = td_str_trim(td_str_cut(&rest, ','));
        if (any_case ? td_str_is_i(each, word) : td_str_is(each, word)) return place;
    }
    return -1;
}

bool td_section_check_keys(const td_section *s, const char *keys) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)s->value, key, value) {
        if (place_of(key, keys, false) < 0)
            return td_fail(s->err, TD_INVALID_MODEL,
                           "%s in the model's YAML has no key '%.100s'; its keys are %s", s->name,
                           key, keys);
    }
    return true;
}

bool td_section_choice(const td_section *s, const char *key, const char *choices, int *place) {
    const json_t *value = td_section_get(s, key);
    if (!value) return true;
    *place = json_is_string(value) ? place_of(json_string_value(value), choices, true) : -1;
    char expected[128];
    snprintf(expected, sizeof expected, "one of %s", choices);
    return *place >= 0 || td_section_refuse(s, key, expected);
}

bool td_section_flag(const td_section *s, const char *key, bool *flag) {
    const json_t *value = td_section_get(s, key);
    if (!value) return true;
    *flag = json_is_true(value);
    return json_is_boolean(value) || td_section_refuse(s, key, "true or false");
}

bool td_section_count(const td_section *s, const char *key, int64_t min, int64_t max,
                      int64_t *count) {
    const json_t *value = td_section_get(s, key);
    if (!value) return true;
    *count = json_integer_value(value);
    if (json_is_integer(value) && *count >= min && *count <= max) return true;
    char expected[128];
    snprintf(expected, sizeof expected, "a whole number from %" PRId64 " to %" PRId64, min, max);
    return td_section_refuse(s, key, expected);
}

bool td_section_file(const td_section *s, const char *key, const char **path) {
    const json_t *value = td_section_get(s, key);
    if (!value) return true;
    *path = json_string_value(value);
    td_str rest = td_str_of(*path);
    bool inside = rest.len && rest.ptr[0] != '/';
    while (inside && rest.len) inside = !td_str_is(td_str_cut(&rest, '/'), "..");
    return inside || td_section_refuse(s, key, "the name of a file in the model's folder");
}
