#include "trace/context.h"
#include "unit.h"

#define TRACE "0123456789abcdef0011223344556677"
#define SPAN "8899aabbccddeeff"
#define IDS TRACE "-" SPAN

static void traceparent_is_written_as_version_zero_with_known_flags(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"00-" IDS "-01", "00-" IDS "-01"},      {" \t00-" IDS "-00 ", "00-" IDS "-00"},
        {"00-" IDS "-ff", "00-" IDS "-03"},      {"01-" IDS "-01", "00-" IDS "-01"},
        {"cc-" IDS "-09-more", "00-" IDS "-01"},
    };
    for (size_t i = 0; i < TD_COUNT(cases); i++) {
        td_trace_context context;
        char text[TD_TRACEPARENT_CHARS + 1] = "";
        assert_true(td_traceparent_read(td_str_of(cases[i][0]), &context));
        td_traceparent_write(&context, text);
        assert_string_equal(text, cases[i][1]);
    }
}

static void invalid_traceparent_leaves_nothing(void **state) {
    (void)state;
    static const char *const cases[] = {
        "",
        "ff-" IDS "-01",
        "0-" IDS "-01",
        "000-" IDS "-01",
        "00-" IDS "-01-",
        "00-" IDS "-01-more",
        "01-" IDS "-01.more",
        "00-" IDS "-0g",
        "00-" IDS "-01,00-" IDS "-01",
        "00-" TRACE "-8899AABBCCDDEEFF-01",
        "00-" TRACE "-0000000000000000-01",
        "00-00000000000000000000000000000000-" SPAN "-01",
        "00_" TRACE "_" SPAN "_01",
    };
    td_trace_context context;
    for (size_t i = 0; i < TD_COUNT(cases); i++) {
        assert_false(td_traceparent_read(td_str_of(cases[i]), &context));
        assert_memory_equal(&context, &(td_trace_context){0}, sizeof context);
    }
    for (size_t len = 0; len < TD_TRACEPARENT_CHARS; len++)
        assert_false(td_traceparent_read((td_str){"00-" IDS "-01", len}, &context));
    assert_false(td_traceparent_read(TD_STR("00-" IDS "-\0\0"), &context));
}

static void tracestate_keeps_whole_valid_members_within_its_limits(void **state) {
    (void)state;
    td_buf kept = {0}, given = {0};
    td_tracestate_add(&kept, TD_STR(" a=1 ,, Big=2,b=,c,=3,d=x=y,e=\xC3\xA9,_f=1"));
    td_tracestate_add(&kept, TD_STR("7t@s-1=two words"));
    assert_str(td_buf_str(&kept), "a=1,7t@s-1=two words");
    for (int i = 0; i < 40; i++) td_tracestate_add(&kept, TD_STR("k=v"));
    assert_int_equal(kept.len, strlen("a=1,7t@s-1=two words") + 30 * strlen(",k=v"));

    kept.len = 0;
    td_buf_printf(&given, "a=%0250d,b=%0250d,c=%0250d,d=1", 0, 0, 0);
    td_tracestate_add(&kept, td_buf_str(&given));
    assert_int_equal(kept.len, 252 + 253 + 4);
    td_buf_fini(&kept);
    td_buf_fini(&given);
}

static void ratio_is_a_threshold_on_the_ids_last_seven_bytes(void **state) {
    (void)state;
    const td_trace_context none = {0};
    uint8_t least[16] = {[8] = 0xFF}, most[16], half[16] = {[9] = 0x80}, below[16];
    memset(most, 0xFF, sizeof most);
    memset(below, 0xFF, sizeof below);
    below[9] = 0x7F;
    assert_true(td_trace_is_sampled((td_trace_sampler){1, true}, &none, least));
    assert_false(td_trace_is_sampled((td_trace_sampler){0.999, true}, &none, least));
    assert_false(td_trace_is_sampled((td_trace_sampler){0, true}, &none, most));
    assert_true(td_trace_is_sampled((td_trace_sampler){1e-9, true}, &none, most));
    assert_true(td_trace_is_sampled((td_trace_sampler){0.5, true}, &none, half));
    assert_false(td_trace_is_sampled((td_trace_sampler){0.5, true}, &none, below));
}

static void parent_decides_unless_it_is_not_followed(void **state) {
    (void)state;
    td_trace_context yes, no;
    td_traceparent_read(TD_STR("00-" IDS "-01"), &yes);
    td_traceparent_read(TD_STR("00-" IDS "-02"), &no);
    assert_true(td_trace_is_sampled((td_trace_sampler){0, true}, &yes, yes.trace_id));
    assert_false(td_trace_is_sampled((td_trace_sampler){1, true}, &no, no.trace_id));
    assert_false(td_trace_is_sampled((td_trace_sampler){0, false}, &yes, yes.trace_id));
    assert_true(td_trace_is_sampled((td_trace_sampler){1, false}, &no, no.trace_id));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(traceparent_is_written_as_version_zero_with_known_flags),
        cmocka_unit_test(invalid_traceparent_leaves_nothing),
        cmocka_unit_test(tracestate_keeps_whole_valid_members_within_its_limits),
        cmocka_unit_test(ratio_is_a_threshold_on_the_ids_last_seven_bytes),
        cmocka_unit_test(parent_decides_unless_it_is_not_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
