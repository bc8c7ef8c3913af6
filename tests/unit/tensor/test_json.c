#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"

/* The tensor printed again, or the error. */
static const char *through(fixture *f, td_dtype dtype, const char *text) {
    td_tensor t = td_tensor_of(dtype);
    td_json root;
    bool ok = td_json_read(&f->reader, padded(f, td_str_of(text)), &root, &f->err) &&
              td_json_read_nested(&f->reader, &root, &t, &f->err);
    return ok ? printed(f, &t) : f->err.message;
}

static void tensors_print_as_they_were_read(void **state) {
    static const struct {
        td_dtype dtype;
        const char *text;
    } CASES[] = {
        {TD_INT8, "7"},
        {TD_INT8, "[]"},
        {TD_INT8, "[[],[]]"},
        {TD_INT8, "[[[1,2],[3,4]],[[5,6],[7,-8]]]"},
        {TD_INT64, "[-9223372036854775808,9223372036854775807]"},
        {TD_UINT64, "[18446744073709551615]"},
        {TD_BOOL, "true"},
        {TD_FP32, "[0.1,-0.0,1e-45,16777216.0,\"-Infinity\",\"NaN\"]"},
        {TD_FP32, "[[0.001,0.0009999999,1e-04,-0.001234568,0.99999994,-1.0000001,10.5],"
                  "[100.125,99999.99,1e+05,100000.01,0.100000024,3.0,-0.5]]"},
        {TD_FP64, "[0.30000000000000004,-2.2250738585072014e-308]"},
        {TD_BYTES, "[\"\",\"a\\\"\\\\\\u0000\\u000a\xC3\xA9\"]"},
    };
    for (size_t i = 0; i < TD_COUNT(CASES); i++)
        assert_string_equal(through(*state, CASES[i].dtype, CASES[i].text), CASES[i].text);
}

static void rows_take_a_type_that_holds_them_all(void **state) {
    fixture *f = *state;
    td_tensor t = td_tensor_of(TD_ANY_TYPE);
    td_json root, rows[2];
    assert_true(td_json_read(&f->reader, padded(f, TD_STR("[[1,2],[3,4.5]]")), &root, &f->err));
    for (size_t i = 0; i < TD_COUNT(rows); i++) assert_true(td_json_take_item(&root, &rows[i]));
    assert_true(td_json_read_rows(&f->reader, rows, TD_COUNT(rows), &t, &f->err));
    assert_string_equal(printed(f, &t), "[[1.0,2.0],[3.0,4.5]]");
    assert_string_equal(through(f, TD_ANY_TYPE, "[{\"b64\":\"YQ==\"}]"), "[\"a\"]");
}

static void errors_name_the_place(void **state) {
    static const char *const CASES[][2] = {
        {"[[1],[2,3]]", "it is ragged: [1] has length 2, not 1"},
        {"[[[1,2]],[[3]]]", "it is ragged: [1, 0] has length 1, not 2"},
        {"[[1],2]", "it is ragged: [1] is a number, not an array of 1"},
        {"[[],[1]]", "it is ragged: [1] has length 1, not 0"},
        {"[1,[2]]", "element [1] is an array"},
        {"[[1,2],[3,300]]", "element [1, 1] is 300, which is out of range"},
        {"[true]", "element [0] is a boolean"},
        {"\"NaN\"", "it is a string"},
        {"[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]", "it has more than 16 dimensions"},
        {" \r\n", "it is empty"},
        {"[1", "line 1, column 2"},
        {"1 2", "line 1, column 3"},
    };
    for (size_t i = 0; i < TD_COUNT(CASES); i++)
        assert_contains(through(*state, TD_INT8, CASES[i][0]), CASES[i][1]);
}

static void a_long_first_row_does_not_size_the_allocation(void **state) {
    td_buf text = {0};
    td_buf_printf(&text, "[[0");
    for (int i = 1; i < 10000; i++) td_buf_printf(&text, ",0");
    td_buf_printf(&text, "]");
    for (int i = 1; i < 10000; i++) td_buf_printf(&text, ",0");
    td_buf_printf(&text, "]");
    assert_contains(through(*state, TD_FP64, td_buf_cstr(&text)),
                    "starts as [10000, 10000] and has too few");
    td_buf_fini(&text);
}

static void keys_make_the_last_dimension_an_object(void **state) {
    td_tensor keys = {.dtype = TD_INT64, .rank = 1, .shape = {2}, .data = (int64_t[]){-1, 5}};
    td_tensor t = {.dtype = TD_INT8,
                   .rank = 2,
                   .shape = {2, 2},
                   .data = (int8_t[]){1, 2, 3, 4},
                   .keys = &keys};
    assert_string_equal(printed(*state, &t), "[{\"-1\":1,\"5\":2},{\"-1\":3,\"5\":4}]");
}

static void bytes_that_are_not_text_cannot_be_written(void **state) {
    (void)state;
    td_plugin_bytes strings[] = {{"ok", 2}, {"\xFF", 1}};
    td_tensor t = {.dtype = TD_BYTES, .rank = 1, .shape = {2}, .data = strings};
    assert_false(td_json_can_write(&t));
    t.shape[0] = 1;
    assert_true(td_json_can_write(&t));
}

static void past_its_limit_a_writer_only_counts(void **state) {
    fixture *f = *state;
    static const int8_t ZEROS[1000];
    td_writer w = td_writer_on(&f->out, 10);
    td_json_write_flat(&w,
                       &(td_tensor){.dtype = TD_INT8, .rank = 1, .shape = {1000}, .data = ZEROS});
    assert_int_equal(td_writer_bytes(&w), 2001);
    assert_true(f->out.len <= 10);
}

static void floats_print_in_the_fewest_digits_that_read_back(void **state) {
    (void)state;
    for (uint32_t bits = 0x3A000000; bits < 0x48000000; bits += 9973) {
        float value = 0;
        memcpy(&value, &bits, sizeof value);
        char text[TD_JSON_NUMBER_BYTES + 1], shorter[TD_JSON_NUMBER_BYTES];
        *td_json_print_float(text, value) = '\0';
        assert_true(strtof(text, NULL) == value);
        if (!strchr(text, '.') || strchr(text, 'e')) continue;
        snprintf(shorter, sizeof shorter, "%.*f", (int)strlen(strchr(text, '.')) - 2, value);
        assert_true(strtof(shorter, NULL) != value);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(tensors_print_as_they_were_read),
        TEST(floats_print_in_the_fewest_digits_that_read_back),
        TEST(rows_take_a_type_that_holds_them_all),
        TEST(errors_name_the_place),
        TEST(a_long_first_row_does_not_size_the_allocation),
        TEST(keys_make_the_last_dimension_an_object),
        TEST(bytes_that_are_not_text_cannot_be_written),
        TEST(past_its_limit_a_writer_only_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
