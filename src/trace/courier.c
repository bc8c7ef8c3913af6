#include "trace/courier.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/json.h"

enum { MAX_VERDICT_BYTES = 16 * 1024 };
/* Beyond the collector's time, which the process limits by itself. */
#define GRACE_US (5 * TD_SECOND)

static void report(td_courier *c, const td_verdict *verdict) {
    if (!c->busy) return;
    c->busy = false;
    td_timer_set(c->watchdog, TD_NEVER);
    c->done(c->data, verdict);
}

static void report_failure(td_courier *c, const char *problem) {
    report(c, &(td_verdict){.problem = problem, .may_retry = true, .retry_after_us = TD_NEVER});
}

static void on_frame(void *courier, const td_frame *frame) {
    json_t *doc = json_loadb(frame->payload.ptr, frame->payload.len, 0, NULL);
    const json_t *after = json_object_get(doc, "retry_after_us");
    report(courier, &(td_verdict){
                        .problem = td_json_get_text(doc, "problem"),
                        .delivered = json_is_true(json_object_get(doc, "delivered")),
                        .rejected = (uint64_t)json_integer_value(json_object_get(doc, "rejected")),
                        .may_retry = json_is_true(json_object_get(doc, "may_retry")),
                        .retry_after_us = after ? (uint64_t)json_integer_value(after) : TD_NEVER,
                    });
    json_decref(doc);
}

static void on_overdue(void *courier) {
    td_courier *c = courier;
    c->hung = true;
    td_child_kill(&c->child);
}

static void on_channel_end(void *courier, size_t oversize_bytes) {
    (void)oversize_bytes;
    td_child_kill(&((td_courier *)courier)->child);
}

static void on_exited(void *courier, int wait_status) {
    td_courier *c = courier;
    td_channel_drain(&c->channel); /* a batch that did arrive must not go twice */
    td_channel_close(&c->channel);
    char *how = td_child_describe_exit(wait_status), *problem = td_format("torchd-otlp %s", how);
    report_failure(c, c->hung ? "torchd-otlp hung, and was killed" : problem);
    free(problem);
    free(how);
}

static void put_frame(td_courier *c, td_frame_type type, td_str payload) {
    size_t mark = td_frame_begin(&c->channel.out, type, 0);
    td_buf_add_str(&c->channel.out, payload);
    td_frame_end(&c->channel.out, mark);
    td_channel_flush_soon(&c->channel);
}

static bool start(td_courier *c, td_error *err) {
    int ends[2] = {-1, -1}, nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    bool ok = (nothing >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) ||
              td_fail(err, TD_INTERNAL, "cannot run %s: %s", c->program, strerror(errno));
    char *argv[] = {c->program, NULL};
    td_spawn spawn = {argv, environ, ".", {nothing, nothing, STDERR_FILENO, ends[1], nothing}};
    ok = ok && td_child_spawn(c->reaper, &c->child, &spawn, err);
    int unneeded[] = {nothing, ends[1], ok ? -1 : ends[0]};
    td_close_all(unneeded, TD_COUNT(unneeded));
    if (!ok) return false;
    td_channel_open(&c->channel, c->loop, ends[0]);
    td_buf job = {0};
    td_json_write(&job, c->options->job, JSON_COMPACT);
    put_frame(c, TD_FRAME_LOAD, td_buf_str(&job));
    td_buf_fini(&job);
    return true;
}

void td_courier_init(td_courier *c) {
    c->child = (td_child){.exited = on_exited, .data = c};
    c->channel = (td_channel){.on_frame = on_frame,
                              .on_end = on_channel_end,
                              .data = c,
                              .max_frame_bytes = MAX_VERDICT_BYTES};
    c->watchdog = td_timer_new(c->loop, on_overdue, c);
}

void td_courier_fini(td_courier *c) {
    c->busy = false;
    td_channel_close(&c->channel);
    td_child_end(&c->child);
    td_timer_free(c->watchdog);
}

void td_courier_send(td_courier *c, td_str records) {
    td_error err;
    c->busy = true;
    c->hung = false;
    if (!c->child.pid && !start(c, &err)) {
        report_failure(c, err.message);
        return;
    }
    /* Else the process is dying, and its exit will be the verdict. */
    if (c->channel.watch) put_frame(c, TD_FRAME_BATCH, records);
    td_timer_set(c->watchdog, td_now_us() + c->options->timeout_us + GRACE_US);
}

void td_courier_wait(td_courier *c, uint64_t deadline_us) {
    td_channel *channel = &c->channel;
    for (uint64_t now_us; c->busy && (now_us = td_now_us()) < deadline_us;) {
        if (!channel->watch) {
            td_child_end(&c->child);
            return;
        }
        td_channel_flush(channel);
        struct pollfd wanted = {channel->fd, channel->out.len ? POLLIN | POLLOUT : POLLIN, 0};
        poll(&wanted, 1, (int)((deadline_us - now_us) / TD_MS) + 1);
        td_channel_drain(channel);
    }
}
