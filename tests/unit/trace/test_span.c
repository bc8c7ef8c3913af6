#include "trace/span.h"
#include "unit.h"

static void check_cause(td_str given, const char *expected) {
    td_buf record = {0};
    td_span span = {.cause = given, .authorization = TD_STR("Bearer  opensesame")};
    td_span_write(&record, &span);
    td_str rest = td_buf_str(&record);
    assert_true(td_span_take(&rest, &span));
    assert_string_equal(span.cause.ptr, expected);
    td_buf_fini(&record);
}

static void record_is_read_only_when_whole(void **state) {
    (void)state;
    td_span span = {.name = TD_STR("queue"), .head = {.start_us = 1, .end_us = 2}}, back;
    td_span_add_text(&span, "absent", (td_str){0});
    td_span_add_text(&span, "text", TD_STR("value"));
    td_span_add_number(&span, "number", 256);
    td_buf record = {0};
    td_span_write(&record, &span);
    assert_int_equal(td_span_record_bytes(td_buf_str(&record)), record.len);
    for (size_t len = 0; len < record.len; len++)
        assert_false(td_span_take(&(td_str){record.ptr, len}, &back));
    assert_true(td_span_take(&(td_str){record.ptr, record.len}, &back));
    assert_int_equal(back.head.attribute_count, 2);
    assert_str(back.attributes[0].text, "value");
    assert_null(back.attributes[1].text.ptr);
    assert_int_equal(back.attributes[1].number, 256);
    td_buf_fini(&record);
}

static void text_becomes_utf8_and_is_cut_between_characters(void **state) {
    (void)state;
    check_cause(TD_STR("a\0z\xFF\xC3\xA9"), "a\xEF\xBF\xBDz\xEF\xBF\xBD\xC3\xA9");
    td_buf text = {0};
    td_buf_printf(&text, "%0*d\xC3\xA9", TD_MAX_SPAN_TEXT_BYTES - 1, 0);
    char *expected = td_str_dup((td_str){text.ptr, TD_MAX_SPAN_TEXT_BYTES - 1});
    check_cause(td_buf_str(&text), expected);
    free(expected);
    td_buf_fini(&text);
}

static void secrets_are_hidden(void **state) {
    (void)state;
    check_cause(TD_STR("got opensesame, opensesame"), "got ***, ***");
    check_cause(TD_STR("GET https://me:pw@h/a?sig=1 failed"), "GET https://***@h/a?*** failed");
    check_cause(TD_STR("s3://b/k,https://me:pw@h"), "s3://b/k,https://***@h");
    check_cause(TD_STR("http://h?next=http://g/secret"), "http://h?***");
    check_cause(TD_STR("://://"), "://://");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(record_is_read_only_when_whole),
        cmocka_unit_test(text_becomes_utf8_and_is_cut_between_characters),
        cmocka_unit_test(secrets_are_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
