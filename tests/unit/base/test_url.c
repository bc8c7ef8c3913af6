#include "base/mem.h"
#include "base/url.h"
#include "unit.h"

static void check(char *shown, const char *expected) {
    assert_string_equal(shown, expected);
    free(shown);
}

static void password_and_query_are_hidden_however_they_are_spelt(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"what?.mar", "what?.mar"},
        {"http://h:80/a@b.mar", "http://h:80/a@b.mar"},
        {"http://[::1]/a@b.mar", "http://[::1]/a@b.mar"},
        {"https://u:p@h/m.mar?a=1,2&sig=s", "https://***@h/m.mar?***"},
        {"https://u:p@ss@h/m.mar#key", "https://***@h/m.mar#***"},
        {"https://u:pa/ss@h/m.mar", "https://***@h/m.mar"},
        {"https://h?next=http://u@x", "https://h?***"},
        {"https://***@h/m.mar?***", "https://***@h/m.mar?***"},
        {"http://", "http://"},
    };
    for (size_t i = 0; i < TD_COUNT(cases); i++)
        check(td_hide_url_secrets(cases[i][0]), cases[i][1]);
}

static void each_url_of_a_list_is_treated_alone(void **state) {
    (void)state;
    check(td_hide_secrets_of_urls("a=http://h/a?s,b.mar,http://t@h/c"),
          "a=http://h/a?***,b.mar,http://***@h/c");
    check(td_hide_secrets_of_urls(""), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(password_and_query_are_hidden_however_they_are_spelt),
        cmocka_unit_test(each_url_of_a_list_is_treated_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
