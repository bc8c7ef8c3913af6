#include "base/buf.h"
#include "config/pattern.h"
#include "unit.h"

static bool matches(const char *expression, size_t count, const char *end) {
    td_buf text = {0};
    for (size_t i = 0; i < count; i++) td_buf_add_char(&text, 'a');
    td_buf_add_str(&text, td_str_of(end));
    bool gave_up = false, found = td_patterns_match(expression, td_buf_str(&text), &gave_up);
    assert_true(gave_up != found); /* each text here would match in the end */
    td_buf_fini(&text);
    return found;
}

/* The second branch matches, but only once the first has tried each way to split the text. */
static void a_match_past_the_limit_on_steps_counts_as_none(void **state) {
    (void)state;
    assert_true(matches("(a+)+b|a+c", 18, "c"));
    assert_false(matches("(a+)+b|a+c", 20, "c"));
}

static void a_match_past_the_limit_on_memory_counts_as_none(void **state) {
    (void)state;
    assert_true(matches("(a|b)*", 20000, ""));
    assert_false(matches("(a|b)*", 200000, ""));
    assert_true(matches(".*\\.mar", 200000, ".mar"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_match_past_the_limit_on_steps_counts_as_none),
        cmocka_unit_test(a_match_past_the_limit_on_memory_counts_as_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
