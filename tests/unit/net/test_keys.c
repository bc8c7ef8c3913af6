#include <gnutls/gnutls.h>

#include "net/keys.h"
#include "unit.h"

static size_t compared_bytes;

/* In place of the library's comparison, which takes constant time, to see what reaches it. */
int gnutls_memcmp(const void *s1, const void *s2, size_t n) {
    compared_bytes += n;
    return memcmp(s1, s2, n);
}

static td_keys new_keys(void) {
    td_settings settings;
    td_settings_init(&settings, TD_DOOR_TORCHSERVE);
    td_keys k;
    td_keys_init(&k, &settings);
    td_settings_fini(&settings);
    return k;
}

static void each_place_of_a_key_takes_all_values_of_over_256_bits(void **state) {
    (void)state;
    enum { CHARS = 43, VALUES = 64, DRAWS = 3000 }; /* a chance of 1e-17 that one is missed */
    static bool seen[CHARS][256];
    size_t count = 0;
    for (int i = 0; i < DRAWS / TD_KEY_COUNT; i++) {
        td_keys k = new_keys();
        for (td_key_kind kind = 0; kind < TD_KEY_COUNT; kind++) {
            const unsigned char *text = (const unsigned char *)k.keys[kind].text;
            assert_int_equal(strlen(k.keys[kind].text), CHARS);
            for (size_t at = 0; at < CHARS; at++) {
                count += !seen[at][text[at]];
                seen[at][text[at]] = true;
            }
        }
        td_keys_fini(&k);
    }
    assert_int_equal(count, CHARS * VALUES);
}

static void check_guess(const td_keys *k, const char *guess, bool right) {
    char *header = td_format("Bearer %s", guess);
    size_t bytes = strlen(k->keys[TD_KEY_INFERENCE].text);
    compared_bytes = 0;
    assert_int_equal(td_keys_check(k, TD_KEY_INFERENCE, td_str_of(header)), right);
    assert_int_equal(compared_bytes, bytes);
    compared_bytes = 0;
    assert_int_equal(td_keys_include(k, td_str_of(header)), right);
    assert_int_equal(compared_bytes, TD_KEY_COUNT * bytes);
    free(header);
}

static void every_guess_costs_one_whole_comparison(void **state) {
    (void)state;
    td_keys k = new_keys();
    char *guess = td_format("%s!", k.keys[TD_KEY_INFERENCE].text);
    check_guess(&k, guess, false);
    size_t len = strlen(guess) - 1;
    guess[len] = '\0';
    check_guess(&k, guess, true);
    for (size_t at = len; at-- > 0;) {
        guess[at] = '!';
        check_guess(&k, guess, false);
    }
    for (size_t at = len; at-- > 0;) {
        guess[at] = '\0';
        check_guess(&k, guess, false);
    }
    free(guess);
    td_keys_fini(&k);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_place_of_a_key_takes_all_values_of_over_256_bits),
        cmocka_unit_test(every_guess_costs_one_whole_comparison),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
