#include <stdio.h>
#include <sys/stat.h>

#include "base/cpus.h"
#include "base/fs.h"
#include "unit.h"

static int make_folder(void **state) {
    *state = td_strdup("scratch-XXXXXX");
    return mkdtemp(*state) ? 0 : -1;
}

static int remove_folder(void **state) {
    td_remove_tree(*state);
    free(*state);
    return 0;
}

static void write_file(const char *dir, const char *name, td_str content) {
    char *path = td_format("%s/%s", dir, name), *parent = td_dir_name(path);
    mkdir(parent, 0700);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    fwrite(content.ptr, 1, content.len, file);
    fclose(file);
    free(parent);
    free(path);
}

static void integers_are_read_whole_or_not_at_all(void **state) {
    (void)state;
    int64_t value = 5;
    static const char *const bad[] = {"", "-", "1x", " 1", "1.0", "9223372036854775808"};
    for (size_t i = 0; i < TD_COUNT(bad); i++)
        assert_false(td_str_to_int(td_str_of(bad[i]), &value));
    assert_int_equal(value, 5);
    assert_true(td_str_to_int(TD_STR("-9223372036854775808"), &value));
    assert_true(value == INT64_MIN);
}

static void malformed_utf8_is_replaced(void **state) {
    (void)state;
    td_buf out = {0};
    td_buf_add_utf8(&out, TD_STR("é\xC0\xAF\xF0\x9F"));
    assert_string_equal(td_buf_cstr(&out), "é\uFFFD\uFFFD\uFFFD\uFFFD");
    assert_false(td_str_is_utf8(TD_STR("\xED\xA0\x80")));
    td_buf_fini(&out);
}

static void long_error_is_cut_between_characters(void **state) {
    (void)state;
    td_error err;
    td_fail(&err, TD_INVALID, "x");
    for (int i = 0; i < 1000; i++) td_error_prefix(&err, "€");
    assert_true(td_str_is_utf8(td_str_of(err.message)));
    assert_true(td_str_ends_i(td_str_of(err.message), "..."));
}

static void text_reads_alike_in_every_encoding(void **state) {
    const td_str saved[] = {TD_STR("é=1"), TD_STR("\xEF\xBB\xBFé=1"), TD_STR("\xE9=1"),
                            TD_STR("\xFF\xFE\xE9\0=\0001\0"), TD_STR("\xFE\xFF\0\xE9\0=\0001")};
    char *path = td_format("%s/text", (char *)*state);
    for (size_t i = 0; i < TD_COUNT(saved); i++) {
        write_file(*state, "text", saved[i]);
        td_buf text = {0};
        td_error err;
        assert_true(td_read_text(path, &text, &err));
        assert_string_equal(td_buf_cstr(&text), "é=1");
        td_buf_fini(&text);
    }
    free(path);
}

static void cpu_quota_is_the_tightest_on_the_way_up(void **state) {
    write_file(*state, "pod/cpu.max", TD_STR("max 100000\n"));
    write_file(*state, "pod/box/cpu.max", TD_STR("800000 100000\n"));
    assert_int_equal(td_cpu_quota(*state, "/pod"), 0);
    assert_int_equal(td_cpu_quota(*state, "/pod/box"), 8);
    write_file(*state, "cpu.max", TD_STR("150000 100000\n"));
    assert_int_equal(td_cpu_quota(*state, "/pod/box"), 2);
}

static void cpu_quota_reads_the_first_cgroup_version(void **state) {
    write_file(*state, "cpu.cfs_period_us", TD_STR("100000\n"));
    write_file(*state, "cpu.cfs_quota_us", TD_STR("-1\n"));
    assert_int_equal(td_cpu_quota(*state, "/"), 0);
    write_file(*state, "cpu.cfs_quota_us", TD_STR("300000\n"));
    assert_int_equal(td_cpu_quota(*state, "/"), 3);
}

int main(void) {
#define WITH_FOLDER(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_read_whole_or_not_at_all),
        cmocka_unit_test(malformed_utf8_is_replaced),
        cmocka_unit_test(long_error_is_cut_between_characters),
        WITH_FOLDER(text_reads_alike_in_every_encoding),
        WITH_FOLDER(cpu_quota_is_the_tightest_on_the_way_up),
        WITH_FOLDER(cpu_quota_reads_the_first_cgroup_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
