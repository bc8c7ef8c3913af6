/* Checking JSON piece by piece must agree with jansson's reading of the whole. */
#include "base/json.h"
#include "unit.h"

enum { PIECE_BYTES = 64 * 1024 };

static bool agree(td_str text) {
    json_error_t whole, pieces;
    json_t *value = json_loadb(text.ptr, text.len,
                               JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &whole);
    bool ok = td_json_check(text, &pieces);
    assert_int_equal(ok, value != NULL);
    if (!ok) assert_int_equal(pieces.position, whole.position);
    json_decref(value);
    return ok;
}

/* Blanks move the cut to each comma in turn, and each byte is spoilt in each way. */
static void every_fault_near_a_cut_is_found_at_its_place(void **state) {
    (void)state;
    td_str tail = TD_STR("{\"a\":[1,{\"b\":\",]\\\"\",\"c\":[]}],\"d\":2},3]");
    td_buf text = {0};
    for (size_t shift = 0; shift < tail.len; shift++) {
        if (tail.ptr[shift] != ',') continue;
        text.len = 0;
        td_buf_printf(&text, "[%*s%s", (int)(PIECE_BYTES - 1 - shift), "", tail.ptr);
        assert_true(agree(td_buf_str(&text)));
        for (size_t at = text.len - tail.len; at < text.len; at++) {
            assert_false(agree((td_str){text.ptr, at}));
            char was = text.ptr[at];
            for (const char *other = ",]}[\": "; *other; other++) {
                text.ptr[at] = *other;
                agree(td_buf_str(&text));
            }
            text.ptr[at] = was;
        }
    }
    td_buf_fini(&text);
    assert_false(agree(TD_STR("")));
    assert_false(agree(TD_STR("1,2")));
}

static size_t blocks, most_blocks;

static void *counted_malloc(size_t bytes) {
    blocks++;
    most_blocks = TD_MAX(most_blocks, blocks);
    return malloc(bytes);
}

static void counted_free(void *block) {
    blocks -= block != NULL;
    free(block);
}

static void memory_does_not_grow_with_the_values(void **state) {
    (void)state;
    td_buf text = {0};
    td_buf_add_str(&text, TD_STR("{\"rows\":[["));
    for (int i = 0; i < 300000; i++) td_buf_add_str(&text, TD_STR("{},"));
    td_buf_add_str(&text, TD_STR("0]]}"));
    json_set_alloc_funcs(counted_malloc, counted_free);
    json_error_t syntax;
    assert_true(td_json_check(td_buf_str(&text), &syntax));
    json_set_alloc_funcs(malloc, free);
    assert_in_range(most_blocks, 1, PIECE_BYTES);
    td_buf_fini(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_fault_near_a_cut_is_found_at_its_place),
        cmocka_unit_test(memory_does_not_grow_with_the_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
