#include "fixture.h"
#include "tensor/npy.h"

static td_str file_of(fixture *f, const char *descr, const char *order, const char *shape,
                      td_str data) {
    char *header =
        td_format("{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n", descr, order, shape);
    td_buf file = {0};
    td_buf_add_str(&file, TD_STR("\x93NUMPY\x01\x00"));
    td_buf_add(&file, &(uint16_t){(uint16_t)strlen(header)}, 2);
    td_buf_add_str(&file, td_str_of(header));
    td_buf_add_str(&file, data);
    td_str kept = td_arena_copy(&f->arena, td_buf_str(&file));
    td_buf_fini(&file);
    free(header);
    return kept;
}

/* The tensor as JSON, or the error. */
static const char *read_as(fixture *f, td_dtype dtype, td_str file) {
    td_tensor t = td_tensor_of(dtype);
    return td_npy_read(file, &t, &f->arena, &f->err) ? printed(f, &t) : f->err.message;
}

static void layouts_and_types_are_converted(void **state) {
    fixture *f = *state;
    td_str counting = TD_STR("\0\1\2\3\4\5\6\7\10\11\12\13");
    assert_string_equal(read_as(f, TD_INT32, file_of(f, "'|u1'", "True", "(2, 3, 2)", counting)),
                        "[[[0,6],[2,8],[4,10]],[[1,7],[3,9],[5,11]]]");
    assert_string_equal(
        read_as(f, TD_INT16, file_of(f, "'>i2'", "False", "()", TD_STR("\xFF\xFE"))), "-2");
    assert_string_equal(read_as(f, TD_FP32, file_of(f, "'|b1'", "False", "(2,)", TD_STR("\1\0"))),
                        "[1.0,0.0]");
    assert_string_equal(read_as(f, TD_BYTES, file_of(f, "'|S2'", "False", "(2,)", TD_STR("a\0bc"))),
                        "[\"a\",\"bc\"]");
    assert_string_equal(read_as(f, TD_FP32, file_of(f, "'<f8'", "True", "(2, 0)", TD_STR(""))),
                        "[[],[]]");
}

static void what_cannot_be_read_is_named(void **state) {
    fixture *f = *state;
    static const struct {
        td_dtype dtype;
        const char *descr, *shape, *message;
    } CASES[] = {
        {TD_INT8, "'|u1'", "(4,)", "element [0] is 255, which is out of range"},
        {TD_BOOL, "'|b1'", "(4,)", "element [0] is 255, not 0 or 1"},
        {TD_INT8, "'|u1'", "(5,)", "it has 4 bytes of data"},
        {TD_INT8, "'|u1'", "(-4,)", "negative size"},
        {TD_INT8, "'|u1'", "(4294967296, 4294967296)", "over the limit"},
        {TD_INT8, "'|u1'", "(0, 1048577)", "over the limit of 1048576 for an empty tensor"},
        {TD_INT8, "'|u1'", "(x,)", "damaged"},
        {TD_INT8, "'|O'", "(4,)", "pickled"},
        {TD_INT8, "[('a', '<i4')]", "(1,)", "structured"},
        {TD_INT8, "'<M8[s]'", "(1,)", "its NumPy type is '<M8[s]'"},
        {TD_INT8, "'|S4'", "(1,)", "its NumPy type is '|S4'"},
        {TD_BYTES, "'<U0'", "(100000000,)", "its NumPy type is '<U0'"},
        {TD_BYTES, "'<U1'", "(1,)", "element [0] is not Unicode"},
    };
    for (size_t i = 0; i < TD_COUNT(CASES); i++) {
        td_str file =
            file_of(f, CASES[i].descr, "False", CASES[i].shape, TD_STR("\xFF\xFF\xFF\xFF"));
        assert_contains(read_as(f, CASES[i].dtype, file), CASES[i].message);
    }
}

/* Exact copies on the heap let the sanitizer see a read past the end. */
static void a_cut_or_changed_file_is_read_within_its_bounds(void **state) {
    fixture *f = *state;
    td_str file = file_of(f, "'<i2'", "True", "(2, 1)", TD_STR("\1\0\2\0"));
    for (size_t at = 1; at < file.len; at++) {
        char *cut = memcpy(td_malloc(at), file.ptr, at);
        assert_true(read_as(f, TD_INT16, (td_str){cut, at}) == f->err.message);
        free(cut);
        char *changed = memcpy(td_malloc(file.len), file.ptr, file.len);
        for (int byte = 0; byte < 256; byte++) {
            changed[at] = (char)byte;
            td_tensor t = td_tensor_of(TD_INT16);
            if (td_npy_read((td_str){changed, file.len}, &t, &f->arena, &f->err))
                assert_int_equal(td_tensor_count(&t), 2);
        }
        free(changed);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(layouts_and_types_are_converted),
        TEST(what_cannot_be_read_is_named),
        TEST(a_cut_or_changed_file_is_read_within_its_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
