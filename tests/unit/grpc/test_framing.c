#include "grpc/framing.h"
#include "grpc/status.h"
#include "unit.h"

static void add_message(td_buf *stream, td_str message, bool compressed) {
    td_buf body = {0};
    if (compressed) {
        td_deflate(message, TD_GZIP, &body);
    } else {
        td_buf_add_str(&body, message);
    }
    char prefix[TD_GRPC_PREFIX_BYTES];
    td_grpc_put_prefix(prefix, compressed, body.len);
    td_buf_add(stream, prefix, sizeof prefix);
    td_buf_add_str(stream, td_buf_str(&body));
    td_buf_fini(&body);
}

/* Joins the messages with bars, and ends with a mark if reading failed. */
static void read_in_pieces(td_str stream, size_t piece_bytes, size_t max_bytes, td_buf *seen) {
    td_grpc_reader reader = {.max_bytes = max_bytes, .may_inflate = true};
    td_grpc_reading reading = TD_GRPC_READ_MORE;
    for (size_t at = 0; at < stream.len && reading != TD_GRPC_READ_FAILED; at += piece_bytes) {
        td_str piece = {stream.ptr + at, TD_MIN(piece_bytes, stream.len - at)}, message;
        while (piece.len && reading != TD_GRPC_READ_FAILED) {
            td_error err;
            reading = td_grpc_read(&reader, &piece, &message, &err);
            if (reading != TD_GRPC_READ_WHOLE) continue;
            td_buf_printf(seen, "%.*s|", TD_STR_ARG(message));
            td_grpc_reader_reset(&reader);
        }
    }
    if (reading == TD_GRPC_READ_FAILED) td_buf_add_char(seen, '!');
    td_grpc_reader_reset(&reader);
}

static void messages_are_the_same_however_the_bytes_are_cut(void **state) {
    (void)state;
    td_buf stream = {0};
    add_message(&stream, TD_STR("one"), false);
    add_message(&stream, TD_STR(""), false);
    add_message(&stream, TD_STR("two two two"), true);
    add_message(&stream, TD_STR(""), true);
    add_message(&stream, TD_STR("three"), false);
    for (size_t piece_bytes = 1; piece_bytes <= stream.len; piece_bytes++) {
        td_buf seen = {0};
        read_in_pieces(td_buf_str(&stream), piece_bytes, 100, &seen);
        assert_str(td_buf_str(&seen), "one||two two two||three|");
        td_buf_fini(&seen);
    }
    td_buf_fini(&stream);
}

static void limit_holds_before_and_after_decompression(void **state) {
    (void)state;
    static char text[200001];
    memset(text, 'a', sizeof text);
    for (int compressed = 0; compressed < 2; compressed++) {
        for (size_t max_bytes = sizeof text - 1; max_bytes <= sizeof text; max_bytes++) {
            td_buf stream = {0}, seen = {0};
            add_message(&stream, (td_str){text, sizeof text}, compressed);
            read_in_pieces(td_buf_str(&stream), 100, max_bytes, &seen);
            assert_int_equal(seen.len, max_bytes == sizeof text ? sizeof text + 1 : 1);
            td_buf_fini(&stream);
            td_buf_fini(&seen);
        }
    }
}

static void timeouts_have_eight_digits_and_a_unit(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint64_t us;
    } good[] = {
        {"2H", 7200000000}, {"3M", 180000000}, {"1S", 1000000}, {"15m", 15000},
        {"7u", 7},          {"1001n", 2},      {"0S", 0},       {"99999999H", 359999996400000000}};
    static const char *const bad[] = {"", "S", "5", "5s", "-5S", "+5S", "1.5S", "123456789S"};
    uint64_t us = 0;
    for (size_t i = 0; i < TD_COUNT(good); i++) {
        assert_true(td_grpc_read_timeout(td_str_of(good[i].text), &us));
        assert_int_equal(us, good[i].us);
    }
    for (size_t i = 0; i < TD_COUNT(bad); i++)
        assert_false(td_grpc_read_timeout(td_str_of(bad[i]), &us));
}

static void details_stay_one_bounded_header_value(void **state) {
    (void)state;
    td_buf out = {0}, text = {0};
    td_grpc_add_details(&out, TD_STR(" 5%\r\n\xC3\xA9\xFF "));
    assert_str(td_buf_str(&out), "5%25%0D%0A%C3%A9%EF%BF%BD");
    for (int i = 0; i < 5000; i++) td_buf_add_str(&text, TD_STR("\xF0\x9F\x98\x80"));
    out.len = 0;
    td_grpc_add_details(&out, td_buf_str(&text));
    assert_in_range(out.len, TD_GRPC_MAX_DETAILS_BYTES - 16, TD_GRPC_MAX_DETAILS_BYTES);
    assert_true(td_str_ends_i(td_buf_str(&out), "%80..."));
    td_buf_fini(&out);
    td_buf_fini(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_are_the_same_however_the_bytes_are_cut),
        cmocka_unit_test(limit_holds_before_and_after_decompression),
        cmocka_unit_test(timeouts_have_eight_digits_and_a_unit),
        cmocka_unit_test(details_stay_one_bounded_header_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
