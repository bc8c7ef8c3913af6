#include "unit.h"
#include "wire/gate.h"
#include "wire/wire.h"

static void frame_is_taken_only_when_whole(void **state) {
    (void)state;
    td_buf out = {0};
    size_t mark = td_frame_begin(&out, TD_FRAME_RESULTS, 7);
    td_wire_put_result(&out,
                       &(td_wire_result){3, TD_OUTCOME_OK, 201, TD_STR("a\0b\0"), TD_STR("hi")});
    td_frame_end(&out, mark);

    td_frame frame;
    for (size_t len = 0; len < out.len; len++) {
        td_str part = {out.ptr, len};
        assert_false(td_frame_take(&part, &frame));
        assert_int_equal(part.len, len);
    }
    td_str all = td_buf_str(&out);
    assert_int_equal(td_frame_bytes(all), out.len);
    assert_true(td_frame_take(&all, &frame));
    assert_int_equal(frame.batch_id, 7);

    td_wire_result result;
    for (size_t len = 0; len < frame.payload.len; len++)
        assert_false(td_wire_take_result(&(td_str){frame.payload.ptr, len}, &result));
    assert_true(td_wire_take_result(&frame.payload, &result));
    assert_int_equal(result.status, 201);
    assert_str(result.body, "hi");
    td_buf_fini(&out);
}

static void pair_without_its_last_nul_is_refused(void **state) {
    (void)state;
    td_str block = TD_STR("a\0\0b\0c");
    td_pair pair;
    assert_true(td_wire_take_pair(&block, &pair));
    assert_str(pair.name, "a");
    assert_int_equal(pair.value.len, 0);
    assert_false(td_wire_take_pair(&block, &pair));
}

static void gate_bars_only_what_was_recalled(void **state) {
    (void)state;
    td_gate gate = {0};
    assert_true(td_gate_enter(&gate, 1));
    assert_int_equal(td_gate_recall(&gate, 3), 1);
    assert_false(td_gate_enter(&gate, 2));
    assert_false(td_gate_enter(&gate, 3));
    assert_true(td_gate_enter(&gate, 4));
}

static void shelved_result_must_lie_on_the_shelf(void **state) {
    (void)state;
    static const struct {
        uint32_t place[2];
        size_t place_bytes;
        const char *body;
    } CASES[] = {
        {{1, 2}, 8, "bc"},          {{4, 0}, 8, ""},
        {{3, 2}, 8, NULL},          {{UINT32_MAX, 2}, 8, NULL},
        {{1, UINT32_MAX}, 8, NULL}, {{1, 2}, 7, NULL},
    };
    for (size_t i = 0; i < TD_COUNT(CASES); i++) {
        td_wire_result result = {.outcome = TD_OUTCOME_CHUNK | UINT32_C(1) << 31,
                                 .body = {(const char *)CASES[i].place, CASES[i].place_bytes}};
        assert_int_equal(td_wire_unshelve_result(&result, TD_STR("abcd")), CASES[i].body != NULL);
        assert_int_equal(result.outcome, TD_OUTCOME_CHUNK);
        if (CASES[i].body) assert_str(result.body, CASES[i].body);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frame_is_taken_only_when_whole),
        cmocka_unit_test(pair_without_its_last_nul_is_refused),
        cmocka_unit_test(shelved_result_must_lie_on_the_shelf),
        cmocka_unit_test(gate_bars_only_what_was_recalled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
