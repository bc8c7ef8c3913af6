#include <sys/socket.h>
#include <unistd.h>

#include "tensor/json.h"
#include "unit.h"
#include "worker/uplink.h"

static void put_frame(td_buf *out, td_frame_type type, uint64_t id, size_t bytes) {
    size_t mark = td_frame_begin(out, type, id);
    memset(td_buf_reserve(out, bytes), (int)id, bytes);
    out->len += bytes;
    td_frame_end(out, mark);
}

/* Each write is one packet and so one read, which lets the test choose where reads end. */
static void frames_are_whole_and_padded_wherever_reads_end(void **state) {
    (void)state;
    td_buf stream = {0};
    for (uint64_t id = 1; id <= 3; id++) put_frame(&stream, TD_FRAME_BATCH, id, (id - 1) * 10);
    for (size_t cut = 1; cut < stream.len; cut++) {
        int fds[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds), 0);
        assert_int_equal(write(fds[0], stream.ptr, cut), cut);
        assert_int_equal(write(fds[0], stream.ptr + cut, stream.len - cut), stream.len - cut);
        close(fds[0]);
        td_uplink uplink = {.fd = fds[1]};
        td_frame frame;
        for (uint64_t id = 1; id <= 3; id++) {
            assert_true(td_uplink_receive(&uplink, &frame));
            assert_int_equal(frame.batch_id, id);
            assert_int_equal(frame.payload.len, (id - 1) * 10);
            for (size_t i = 0; i < frame.payload.len; i++)
                assert_int_equal(frame.payload.ptr[i], id);
            assert_true(uplink.in.cap - uplink.in.len >= TD_JSON_PADDING);
        }
        assert_false(td_uplink_receive(&uplink, &frame));
        td_uplink_fini(&uplink);
        close(fds[1]);
    }
    td_buf_fini(&stream);
}

static void metrics_and_results_share_one_write(void **state) {
    (void)state;
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds), 0);
    td_uplink uplink = {.fd = fds[1]};
    put_frame(&uplink.out, TD_FRAME_RESULTS, 1, 8);
    put_frame(&uplink.metrics, TD_FRAME_METRIC, 0, 24);
    td_uplink_flush(&uplink);
    char packet[256];
    td_str got = {packet, (size_t)read(fds[0], packet, sizeof packet)};
    td_frame first = {0}, second = {0};
    assert_true(td_frame_take(&got, &first) && td_frame_take(&got, &second));
    assert_int_equal(first.type, TD_FRAME_METRIC);
    assert_int_equal(second.type, TD_FRAME_RESULTS);

    close(fds[0]);
    put_frame(&uplink.out, TD_FRAME_RESULTS, 2, 8);
    td_uplink_flush(&uplink); /* to a server that has gone, without SIGPIPE */
    assert_int_equal(uplink.out.len, 0);
    td_uplink_fini(&uplink);
    close(fds[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_are_whole_and_padded_wherever_reads_end),
        cmocka_unit_test(metrics_and_results_share_one_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
