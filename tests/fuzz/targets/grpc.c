/* gRPC's own layer above HTTP/2: the framing of messages, and the values in a call's head. */
#include <ctype.h>

#include "fuzz.h"
#include "grpc/private.h"

/* Adds each whole message to `out`, framed but not compressed. Returns why it stopped, if it did.
 */
static td_code read_all(td_grpc_reader r, td_str in, size_t piece_bytes, td_buf *out,
                        td_error *err) {
    td_grpc_reading reading = TD_GRPC_READ_MORE;
    while (in.len && reading != TD_GRPC_READ_FAILED) {
        td_str piece = fuzz_copy(fuzz_take(&in, piece_bytes), 0), message;
        while (piece.len && reading != TD_GRPC_READ_FAILED) {
            reading = td_grpc_read(&r, &piece, &message, err);
            if (reading != TD_GRPC_READ_WHOLE) continue;
            CHECK(message.len <= r.max_bytes);
            td_grpc_put_prefix(td_buf_reserve(out, TD_GRPC_PREFIX_BYTES), false, message.len);
            out->len += TD_GRPC_PREFIX_BYTES;
            td_buf_add_str(out, message);
            td_grpc_reader_reset(&r);
        }
    }
    td_grpc_reader_reset(&r);
    return reading == TD_GRPC_READ_FAILED ? err->code : TD_OK;
}

/* How the network cuts the bytes must not matter. */
static bool framing(td_str in, td_error *err) {
    unsigned flags = fuzz_byte(&in), piece_bytes = fuzz_byte(&in) + 1;
    td_grpc_reader r = {.may_inflate = flags & 1,
                        .is_fixed = flags & 2,
                        .max_bytes = (size_t)1 << (flags / 4 % 21)};
    td_buf whole = {0}, cut = {0};
    bool ok = read_all(r, in, SIZE_MAX, &whole, err) == TD_OK;
    CHECK(ok == (read_all(r, in, piece_bytes, &cut, err) == TD_OK));
    CHECK(td_str_eq(td_buf_str(&whole), td_buf_str(&cut)));
    if (!r.may_inflate) CHECK(td_str_eq(td_buf_str(&whole), fuzz_take(&in, whole.len)));
    ok = ok && whole.len;
    td_buf_fini(&whole);
    td_buf_fini(&cut);
    return ok;
}

static bool compressed(td_str in, td_error *err) {
    unsigned flags = fuzz_byte(&in);
    td_buf sent = {0}, got = {0};
    td_buf_add_str(&sent, TD_STR("01234"));
    td_deflate(in, flags & 1 ? TD_GZIP : TD_ZLIB, &sent);
    size_t packed_bytes = sent.len - TD_GRPC_PREFIX_BYTES;
    td_grpc_put_prefix(sent.ptr, true, packed_bytes);
    td_grpc_reader r = {.may_inflate = true, .max_bytes = 100};
    td_code code = read_all(r, td_buf_str(&sent), flags / 2 + 1, &got, err);
    CHECK(code == (TD_MAX(in.len, packed_bytes) > r.max_bytes ? TD_TOO_LARGE : TD_OK));
    td_str message = td_buf_str(&got);
    fuzz_take(&message, TD_GRPC_PREFIX_BYTES);
    CHECK(code != TD_OK || td_str_eq(message, in));
    td_buf_fini(&sent);
    td_buf_fini(&got);
    return code == TD_OK;
}

static bool is_timeout(td_str text) {
    size_t digits = 0;
    while (digits < text.len && isdigit((unsigned char)text.ptr[digits])) digits++;
    return digits >= 1 && digits <= 8 && text.len == digits + 1 && text.ptr[digits] &&
           strchr("HMSmun", text.ptr[digits]);
}

static void check_as_details(td_str text) {
    td_buf details = {0};
    td_grpc_add_details(&details, text);
    CHECK(details.len <= TD_GRPC_MAX_DETAILS_BYTES);
    for (size_t i = 0; i < details.len; i++) CHECK(details.ptr[i] >= ' ' && details.ptr[i] <= '~');
    td_buf_fini(&details);
}

static void never_due(void *unused) {
    (void)unused;
}

/* Names and values, in turn. */
static bool head(td_str in, td_error *err) {
    static td_loop loop;
    static td_budget budget = {.max_bytes = 1 << 20};
    static td_grpc grpc = {.limits = {.max_head_bytes = 512, .budget = &budget}};
    static td_grpc_connection connection = {.grpc = &grpc};
    if (!connection.timer) {
        td_loop_init(&loop);
        connection.timer = td_timer_new(&loop, never_due, NULL);
    }
    td_grpc_call call = {.connection = &connection, .head.deadline_us = TD_NEVER};
    while (in.len) {
        td_str name = fuzz_part(&in), value = fuzz_part(&in);
        uint64_t timeout_us = 0;
        CHECK(td_grpc_read_timeout(value, &timeout_us) == is_timeout(value));
        check_as_details(value);
        td_grpc_take_header(&call, name, value);
    }
    uint64_t before_us = td_now_us();
    bool ok = td_grpc_check_head(&call, err);
    CHECK(call.head.deadline_us >= before_us);
    size_t kept_bytes = 0;
    for (size_t i = 0; i < call.head.metadata_count; i++) {
        td_pair pair = call.head.metadata[i];
        CHECK(pair.name.ptr[0] != ':' && !pair.value.ptr[pair.value.len]);
        kept_bytes += pair.name.len + pair.value.len;
    }
    CHECK(kept_bytes <= grpc.limits.max_head_bytes);
    td_grpc_release_head(&call);
    CHECK(budget.used_bytes == 0);
    td_buf_fini(&call.metadata);
    td_arena_fini(&call.head.arena);
    return ok;
}

const fuzz_parser fuzz_parsers[] = {{'f', framing}, {'z', compressed}, {'h', head}, {0}};
