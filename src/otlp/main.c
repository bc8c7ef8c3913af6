/* Takes the server's frames on descriptor 3, one at a time, until that closes. */
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/json.h"
#include "otlp/otlp.h"
#include "wire/wire.h"

/* The frame points into `in`. */
static bool receive(td_buf *in, td_frame *frame) {
    in->len = 0;
    for (size_t missing; (missing = td_frame_bytes(td_buf_str(in)) - in->len);) {
        ssize_t n = recv(TD_WIRE_SOCKET_FD, td_buf_reserve(in, missing), missing, 0);
        if (n <= 0) return false;
        in->len += (size_t)n;
    }
    td_str bytes = td_buf_str(in);
    return td_frame_take(&bytes, frame);
}

/* Takes `verdict`. If the server has gone, the next read tells. */
static void answer(json_t *verdict) {
    td_buf out = {0};
    size_t mark = td_frame_begin(&out, TD_FRAME_RESULTS, 0);
    td_json_write(&out, verdict, JSON_COMPACT);
    td_frame_end(&out, mark);
    send(TD_WIRE_SOCKET_FD, out.ptr, out.len, 0);
    td_buf_fini(&out);
    json_decref(verdict);
}

/* It moves only if the wall clock was set, so that spans of different batches fit each other. */
static uint64_t follow_epoch(uint64_t epoch_us) {
    uint64_t before_us = td_now_us(), wall_us = td_wall_us(), after_us = td_now_us();
    bool fits = epoch_us + before_us <= wall_us + TD_MS && wall_us <= epoch_us + after_us + TD_MS;
    return fits ? epoch_us : wall_us - after_us;
}

int main(void) {
    /* A supervisor may signal every process, and the server's last spans are still to come. */
    static const int ignored[] = {SIGPIPE, SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < TD_COUNT(ignored); i++) signal(ignored[i], SIG_IGN);
    td_buf in = {0}, body = {0};
    td_frame frame;
    json_t *job =
        receive(&in, &frame) ? json_loadb(frame.payload.ptr, frame.payload.len, 0, NULL) : NULL;
    if (!job || curl_global_init(CURL_GLOBAL_DEFAULT) != 0) {
        fputs("torchd-otlp is for torchd to run\n", stderr);
        json_decref(job);
        td_buf_fini(&in);
        return 2;
    }
    td_collector collector;
    td_collector_init(&collector, job);
    for (uint64_t epoch_us = 0; receive(&in, &frame); body.len = 0) {
        epoch_us = follow_epoch(epoch_us);
        td_otlp_encode(frame.payload, json_object_get(job, "resource"), epoch_us, &body);
        answer(td_collector_post(&collector, td_buf_str(&body)));
    }
    td_collector_fini(&collector);
    curl_global_cleanup();
    json_decref(job);
    td_buf_fini(&in);
    td_buf_fini(&body);
    return 0;
}
