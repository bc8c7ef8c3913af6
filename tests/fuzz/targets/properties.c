/* config.properties: its encodings, its syntax, and the settings' values. */
#include "config/properties.h"

#include "config/sources.h"
#include "fuzz.h"

static void check_round_trip(const char *value) {
    td_buf line = {0};
    td_error err;
    td_properties_write(&line, "key", value);
    CHECK(strcspn(td_buf_cstr(&line), "\r\n") == line.len - 1);
    json_t *again = td_properties_parse(td_buf_str(&line), &err);
    CHECK(json_object_size(again) == 1);
    CHECK(td_str_is(td_str_of(json_string_value(json_object_get(again, "key"))), value));
    json_decref(again);
    td_buf_fini(&line);
}

static void check_windows_line_ends(td_str text, const json_t *entries) {
    if (memchr(text.ptr, '\r', text.len)) return;
    td_buf other = {0};
    for (size_t i = 0; i < text.len; i++)
        td_buf_add_str(&other, text.ptr[i] == '\n' ? TD_STR("\r\n") : (td_str){text.ptr + i, 1});
    td_error err;
    json_t *again = td_properties_parse(td_buf_str(&other), &err);
    CHECK(json_equal(entries, again));
    json_decref(again);
    td_buf_fini(&other);
}

static bool syntax(td_str in, td_error *err) {
    json_t *entries = td_properties_parse(in, err), *value = NULL;
    if (!entries) return false;
    const char *key = NULL;
    json_object_foreach(entries, key, value) {
        CHECK(json_is_string(value));
        check_round_trip(json_string_value(value));
    }
    check_windows_line_ends(in, entries);
    json_decref(entries);
    return true;
}

/* A snapshot stores a setting's text, which must give the same value again. */
static void check_texts_read_back(td_settings *s) {
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        if (td_source_of(s, id) != TD_FROM_FILE) continue;
        uint64_t number = td_number(s, id);
        td_str text = fuzz_copy(td_str_of(td_text(s, id)), 0);
        td_error err;
        CHECK(td_settings_set(s, id, text, TD_FROM_API, &err) && td_number(s, id) == number);
    }
}

static bool settings(td_str in, td_error *err) {
    td_settings s;
    td_settings_init(&s, TD_DOOR_TORCHSERVE);
    bool ok = td_settings_read_file(&s, fuzz_file("config.properties", in), err);
    if (ok) {
        check_texts_read_back(&s);
        json_decref(td_settings_models_json(&s, err));
    }
    td_settings_fini(&s);
    return ok;
}

const fuzz_parser fuzz_parsers[] = {{'p', syntax}, {'s', settings}, {0}};
