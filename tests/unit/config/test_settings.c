#include "config/sources.h"
#include "unit.h"

static int set_up(void **state) {
    *state = td_malloc(sizeof(td_settings));
    td_settings_init(*state, TD_DOOR_TORCHSERVE);
    return 0;
}

static int tear_down(void **state) {
    td_settings_fini(*state);
    free(*state);
    return 0;
}

static void set(td_settings *s, td_setting id, const char *text, td_source source) {
    td_error err;
    assert_true(td_settings_set(s, id, td_str_of(text), source, &err));
}

static bool read_args(td_settings *s, char **argv, td_error *err) {
    char *positional[8];
    size_t count = 0;
    int argc = 0;
    while (argv[argc]) argc++;
    return td_settings_read_args(s, argc, argv, positional, &count, err);
}

static void no_two_rows_share_a_name_and_none_is_also_ignored(void **state) {
    (void)state;
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const td_setting_row *row = &td_setting_rows[id];
        assert_non_null(row->help);
        if (row->flag)
            assert_int_equal(td_setting_find(offsetof(td_setting_row, flag), td_str_of(row->flag)),
                             id);
        if (row->yaml) assert_null(td_ignored_reason(td_ignored_yaml, row->yaml));
        if (!row->key) continue;
        assert_int_equal(td_setting_find(offsetof(td_setting_row, key), td_str_of(row->key)), id);
        assert_null(td_ignored_reason(td_ignored_keys, row->key));
    }
}

static void stronger_source_wins_in_any_order(void **state) {
    set(*state, TD_S_BATCH_SIZE, "3", TD_FROM_YAML);
    set(*state, TD_S_BATCH_SIZE, "2", TD_FROM_MODELS_JSON);
    set(*state, TD_S_BATCH_SIZE, "9", TD_FROM_TS_ENV);
    assert_int_equal(td_number(*state, TD_S_BATCH_SIZE), 3);
    set(*state, TD_S_MODEL_STORE, "env", TD_FROM_TS_ENV);
    set(*state, TD_S_MODEL_STORE, "flag", TD_FROM_FLAG);
    assert_string_equal(td_text(*state, TD_S_MODEL_STORE), "env");
}

static void bad_value_changes_nothing_and_states_the_range(void **state) {
    td_error err;
    assert_false(td_settings_set(*state, TD_S_PORT, TD_STR("70000"), TD_FROM_FLAG, &err));
    assert_contains(err.message, "from 1 to 65533, got '70000'");
    assert_int_equal(td_number(*state, TD_S_PORT), 8080);
}

static void torchserve_flags_work_by_prefix_and_take_lists(void **state) {
    td_error err;
    char *argv[] = {"--disable-token", "--models", "a=a.mar", "b.mar", "--model-st=s", "--n", NULL};
    assert_true(read_args(*state, argv, &err));
    assert_true(td_enabled(*state, TD_S_DISABLE_TOKENS));
    assert_true(td_enabled(*state, TD_S_NO_SNAPSHOTS));
    assert_string_equal(td_text(*state, TD_S_LOAD_MODELS), "a=a.mar,b.mar");
    assert_string_equal(td_text(*state, TD_S_MODEL_STORE), "s");
}

static void wrong_flags_get_help(void **state) {
    td_error err;
    assert_false(read_args(*state, (char *[]){"--st", NULL}, &err));
    assert_contains(err.message, "--start --stop");
    assert_false(read_args(*state, (char *[]){"--batch_size", "2", NULL}, &err));
    assert_contains(err.message, "did you mean --batch-size?");
    assert_false(read_args(*state, (char *[]){"--port", "--ncs", NULL}, &err));
    assert_contains(err.message, "--port needs a value");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(no_two_rows_share_a_name_and_none_is_also_ignored),
        TEST(stronger_source_wins_in_any_order),
        TEST(bad_value_changes_nothing_and_states_the_range),
        TEST(torchserve_flags_work_by_prefix_and_take_lists),
        TEST(wrong_flags_get_help),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
