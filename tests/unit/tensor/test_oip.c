#include "fixture.h"
#include "tensor/oip.h"

/* Reads a request for a model with the input x and the output y, and returns x as JSON, or the
 * error. In `json`, ' stands for ". */
static const char *read_request(fixture *f, td_dtype dtype, const char *json, td_str binary) {
    td_signature signature = {0};
    td_tensor_spec spec = {.name = "x", .dtype = dtype, .rank = TD_ANY_RANK};
    assert_true(td_specs_add(&signature.inputs, &spec, &f->err));
    spec.name = "y";
    assert_true(td_specs_add(&signature.outputs, &spec, &f->err));
    char *text = td_strdup(json);
    for (char *c = text; (c = strchr(c, '\''));) *c = '"';
    td_tensor x = {0};
    td_oip_request request;
    bool ok = td_oip_read(&f->reader, &signature, padded(f, td_str_of(text)), binary, &x, &request,
                          &f->err);
    free(text);
    td_signature_fini(&signature);
    return ok ? printed(f, &x) : f->err.message;
}

static const char *read_input(fixture *f, td_dtype dtype, const char *members, td_str binary) {
    char *json = td_format("{'inputs': [{'name': 'x', 'datatype': '%s', %s}]}",
                           td_dtype_about(dtype)->name, members);
    const char *result = read_request(f, dtype, json, binary);
    free(json);
    return result;
}

static void data_is_flat_or_nested_as_its_shape(void **state) {
    static const char *const CASES[][2] = {
        {"'shape': [2, 2], 'data': [1, 2, 3, 4]", "[[1,2],[3,4]]"},
        {"'data': [[1, 2], [3, 4]], 'shape': [2, 2]", "[[1,2],[3,4]]"},
        {"'shape': [], 'data': [5]", "5"},
        {"'shape': [], 'data': 5", "5"},
        {"'shape': [2, 0], 'data': []", "[[],[]]"},
        {"'shape': [1], 'data': [1], 'parameters': {'classification': 0}", "[1]"},
        {"'shape': [2, 2], 'data': [1, 2, 3]", "has shape [3], and its \"shape\" [2, 2] needs 4"},
        {"'shape': [1, 2], 'data': [[1], [2]]", "has shape [2, 1]"},
        {"'shape': [1, 2], 'data': [1, [2]]", "element [0, 1] is an array"},
        {"'shape': [100000000], 'data': [1]", "has shape [1]"},
        {"'shape': [4294967296, 4294967296], 'data': []", "over the limit"},
        {"'shape': [-1], 'data': [1]", "negative size"},
        {"'shape': [1.5], 'data': [1]", "not a list of integers"},
        {"'shape': 1, 'data': [1]", "\"shape\" of an input must be an array, but is a number"},
        {"'data': [1]", "an input has no \"shape\""},
        {"'shape': [1]", "neither \"data\" nor"},
        {"'shape': [1], 'data': [1], 'data': [2]", "has \"data\" twice"},
        {"'shape': [1], 'data': [1], 'parameters': {'binary_data_size': 2}", "both \"data\" and"},
    };
    for (size_t i = 0; i < TD_COUNT(CASES); i++)
        assert_contains(read_input(*state, TD_INT16, CASES[i][0], TD_STR("")), CASES[i][1]);
}

static const char *read_binary(fixture *f, td_dtype dtype, int count, int size, td_str binary) {
    char *members = td_format("'shape': [%d], 'parameters': {'binary_data_size': %d}", count, size);
    const char *result = read_input(f, dtype, members, binary);
    free(members);
    return result;
}

static void binary_sizes_must_add_up(void **state) {
    fixture *f = *state;
    td_str odd = {padded(f, TD_STR("-\1\0\2\0")).ptr + 1, 4};
    assert_string_equal(read_binary(f, TD_INT16, 2, 4, odd), "[1,2]");
    assert_contains(read_binary(f, TD_INT16, 3, 6, odd), "is 6, and 4 bytes are left");
    assert_contains(read_binary(f, TD_INT16, 1, 4, odd), "is 4, and its shape [1] needs 2");
    assert_contains(read_binary(f, TD_INT16, 1, 2, odd), "2 bytes of binary data belong to no");
    assert_contains(read_binary(f, TD_INT16, 1, -2, odd), "not a count of bytes");
    assert_contains(read_binary(f, TD_BOOL, 4, 4, odd), "element [2] is 2, not 0 or 1");
}

static void binary_strings_follow_their_lengths(void **state) {
    td_str two = TD_STR("\2\0\0\0hi\0\0\0\0");
    assert_string_equal(read_binary(*state, TD_BYTES, 2, 10, two), "[\"hi\",\"\"]");
    assert_contains(read_binary(*state, TD_BYTES, 1, 10, two), "is not 1 strings");
    assert_contains(read_binary(*state, TD_BYTES, 2, 9, two), "is not 2 strings");
    assert_contains(read_binary(*state, TD_BYTES, 200000000, 10, two), "is not 200000000 strings");
    assert_contains(read_binary(*state, TD_BYTES, 1, 4, TD_STR("\xFF\xFF\xFF\xFF")), "is not 1");
}

#define X "{'name': 'x', 'datatype': 'INT8', 'shape': [1], 'data': [1]}"

static void a_wrong_request_is_told_what_is_wrong(void **state) {
    static const char *const CASES[][2] = {
        {"{", "the request is not JSON"},
        {"[]", "the request must be an object, but is an array"},
        {"{}", "the request has no \"inputs\""},
        {"{'inputs': []}", "input 'x' is missing"},
        {"{'inputs': [1]}", "an input must be an object"},
        {"{'inputs': [" X ", " X "]}", "input 'x' is given twice"},
        {"{'inputs': [" X "], 'id': 1}", "\"id\" of the request must be a string"},
        {"{'inputs': [" X "], 'outputs': [{'name': 'z'}]}",
         "there is no output 'z'; the model's outputs: 'y' (INT8 of any shape)"},
        {"{'inputs': [" X "], 'outputs': [{'name': 'y'}, {'name': 'y'}]}", "asked for twice"},
    };
    for (size_t i = 0; i < TD_COUNT(CASES); i++)
        assert_contains(read_request(*state, TD_INT8, CASES[i][0], TD_STR("")), CASES[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(data_is_flat_or_nested_as_its_shape),
        TEST(binary_sizes_must_add_up),
        TEST(binary_strings_follow_their_lengths),
        TEST(a_wrong_request_is_told_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
