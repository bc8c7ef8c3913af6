#include "base/json.h"
#include "unit.h"

static td_str skim(const char *text, const char *key) {
    return td_json_skim(td_str_of(text), key);
}

static void a_member_is_found_only_at_the_top(void **state) {
    (void)state;
    const char *text =
        "\xEF\xBB\xBF { \"a\": [{\"k\": 1}, [\"]\\\"k\\\\\"]], \"b\": {\"k\": \"}\"},\r\n"
        "\"c\": \"k\", \"k\" : 18446744073709551615 }";
    assert_str(skim(text, "k"), "18446744073709551615");
    assert_str(skim(text, "b"), "{\"k\": \"}\"}");
    assert_str(skim(text, "c"), "\"k\"");
    assert_str(skim(text, "absent"), "");
    assert_str(skim("[{\"k\": 1}]", "k"), "");
}

static void no_cut_of_a_text_is_read_past_its_end(void **state) {
    (void)state;
    td_str text = TD_STR("{\"a\": [\"\\\\\", {\"b\": []}], \"k\": {\"x\": \"\\\"\"}}");
    size_t value_at = text.len - strlen("{\"x\": \"\\\"\"}}");
    for (size_t len = 1; len < text.len; len++) {
        char *cut = memcpy(td_malloc(len), text.ptr, len);
        td_str value = td_json_skim((td_str){cut, len}, "k");
        assert_int_equal(value.len > 0, len > value_at);
        free(cut);
    }
}

static void only_a_string_is_text(void **state) {
    (void)state;
    json_t *text = td_json_skim_text(TD_STR("{\"n\": 1, \"k\": \"\\u00e9\"}"), "k");
    assert_string_equal(json_string_value(text), "\xC3\xA9");
    json_decref(text);
    assert_null(td_json_skim_text(TD_STR("{\"k\": [\"a\"]}"), "k"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_member_is_found_only_at_the_top),
        cmocka_unit_test(no_cut_of_a_text_is_read_past_its_end),
        cmocka_unit_test(only_a_string_is_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
