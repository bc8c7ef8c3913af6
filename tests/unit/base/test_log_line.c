#include <math.h>

#include "base/log_line.h"
#include "unit.h"

static void reals_are_spelt_as_java_spells_them(void **state) {
    (void)state;
    static const struct {
        double number;
        const char *text;
    } cases[] = {
        {0, "0.0"},
        {1, "1.0"},
        {0.001, "0.001"},
        {120.5, "120.5"},
        {-3.25, "-3.25"},
        {0.0009, "9.0E-4"},
        {9999999, "9999999.0"},
        {1e7, "1.0E7"},
        {12345678.9, "1.23456789E7"},
        {0.1 + 0.2, "0.30000000000000004"},
        {-1.7976931348623157e308, "-1.7976931348623157E308"},
        {INFINITY, "Infinity"},
        {NAN, "NaN"},
    };
    for (size_t i = 0; i < TD_COUNT(cases); i++) {
        td_buf text = {0};
        td_log_add_real(&text, cases[i].number);
        assert_string_equal(td_buf_cstr(&text), cases[i].text);
        td_buf_fini(&text);
    }
}

static void an_entry_cannot_pose_as_two(void **state) {
    (void)state;
    td_log_entry entry = {TD_LOGGER_MODEL,         TD_WARN, TD_STR("W"), true,
                          TD_STR("a\n\"\r\xFF\n"), {0}};
    td_buf text = {0};
    td_log_add_line(&text, TD_LOG_PLAIN, &entry, 1007000, false);
    td_log_add_line(&text, TD_LOG_JSON, &entry, 1007000, false);
    assert_string_equal(td_buf_cstr(&text),
                        "1970-01-01T00:00:01.007Z WARN  W: a\n    \"\\x0D\\xFF\n"
                        "{\"time\":\"1970-01-01T00:00:01.007Z\",\"level\":\"WARN\","
                        "\"logger\":\"MODEL_LOG\",\"source\":\"W\",\"stream\":\"stderr\","
                        "\"message\":\"a\\n\\\"\\u000d\\ufffd\"}\n");
    td_buf_fini(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reals_are_spelt_as_java_spells_them),
        cmocka_unit_test(an_entry_cannot_pose_as_two),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
