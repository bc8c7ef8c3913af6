/* Spans wait in one queue, and a batch stays at its front until its fate is known. So one batch is
 * on its way at a time, each span is counted once, and the helper's death loses none. */
#include "trace/tracer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/log.h"
#include "base/random.h"
#include "base/url.h"
#include "trace/courier.h"

enum {
    ENOUGH_SPANS = 512, /* to go without further delay */
    MAX_BATCH_BYTES = 1 << 20,
    MAX_QUEUE_BYTES = 64 << 20,
    MAX_TRIES = 8,
};
#define FIRST_PAUSE_US (250 * TD_MS)
#define MAX_PAUSE_US (30 * TD_SECOND)
#define QUIET_US (60 * TD_SECOND)
#define LAST_FLUSH_US (3 * TD_SECOND)

struct td_tracer {
    td_trace_options options;
    char *shown_url;
    td_courier courier;
    td_timer *timer; /* of the next try */
    td_buf queue;
    uint32_t queued;
    struct {
        size_t bytes;
        uint32_t count; /* 0 if there is no batch */
        unsigned tries;
    } batch;
    td_series *exported, *overflowed, *lost;
    uint64_t quiet_of_overflow_until_us, quiet_of_failure_until_us;
    bool told_of_failure;
    uint8_t pool[1024]; /* random bytes, since a system call for each id would be slow */
    size_t pool_left;
};

static void draw(td_tracer *t, void *out, size_t bytes) {
    if (t->pool_left < bytes) {
        td_random_bytes(t->pool, sizeof t->pool);
        t->pool_left = sizeof t->pool;
    }
    t->pool_left -= bytes;
    memcpy(out, t->pool + t->pool_left, bytes);
}

td_trace_context td_tracer_child(td_tracer *t, const td_trace_context *parent) {
    td_trace_context child = *parent;
    draw(t, child.span_id, sizeof child.span_id);
    return child;
}

td_trace_context td_tracer_join(td_tracer *t, const td_trace_context *parent) {
    td_trace_context own = td_tracer_child(t, parent);
    if (!td_trace_context_is_set(parent)) draw(t, own.trace_id, sizeof own.trace_id);
    own.flags &= (uint8_t)~TD_TRACE_SAMPLED;
    if (td_trace_is_sampled(t->options.sampler, parent, own.trace_id))
        own.flags |= TD_TRACE_SAMPLED;
    return own;
}

static void send_batch(void *tracer) {
    td_tracer *t = tracer;
    while (!t->batch.tries && t->batch.count < t->queued && t->batch.bytes < MAX_BATCH_BYTES) {
        td_str rest = {t->queue.ptr + t->batch.bytes, t->queue.len - t->batch.bytes};
        t->batch.bytes += td_span_record_bytes(rest);
        t->batch.count++;
    }
    t->batch.tries++;
    td_courier_send(&t->courier, (td_str){t->queue.ptr, t->batch.bytes});
}

static void plan_batch(td_tracer *t, uint64_t now_us) {
    if (t->batch.count || !t->queued) return;
    bool enough = t->queued >= TD_MIN((uint32_t)ENOUGH_SPANS, t->options.queue_size / 2);
    td_timer_advance(t->timer, now_us + (enough ? 0 : t->options.delay_us));
}

void td_tracer_emit(td_tracer *t, const td_span *span) {
    if (t->queued < t->options.queue_size && t->queue.len < MAX_QUEUE_BYTES) {
        td_span_write(&t->queue, span);
        t->queued++;
        plan_batch(t, span->head.end_us);
        return;
    }
    td_series_record(t->overflowed, 1);
    if (td_log_may_repeat(&t->quiet_of_overflow_until_us, QUIET_US, td_now_us()))
        td_log(TD_WARN,
               "Spans are being dropped, as %" PRIu32 " wait for %s. Mend the collector, lower "
               "trace_ratio or raise trace_queue_size",
               t->queued, t->shown_url);
}

/* Up to a quarter is left to chance, so that replicas do not all come back at once. */
static uint64_t pause_us(td_tracer *t, const td_verdict *verdict) {
    if (verdict->retry_after_us != TD_NEVER) return TD_MIN(verdict->retry_after_us, MAX_PAUSE_US);
    uint8_t chance = 0;
    draw(t, &chance, 1);
    uint64_t most_us = FIRST_PAUSE_US << (t->batch.tries - 1);
    return most_us - most_us * chance / 1024;
}

static void tell(td_tracer *t, const char *problem) {
    if (problem && td_log_may_repeat(&t->quiet_of_failure_until_us, QUIET_US, td_now_us())) {
        td_log(TD_WARN, "Sending spans to %s: %s", t->shown_url, problem);
        t->told_of_failure = true;
    } else if (!problem && t->told_of_failure) {
        td_log(TD_INFO, "Spans reach %s again", t->shown_url);
        t->told_of_failure = false;
    }
}

static void on_verdict(void *tracer, const td_verdict *verdict) {
    td_tracer *t = tracer;
    tell(t, verdict->problem);
    if (verdict->may_retry && t->batch.tries < MAX_TRIES) {
        td_timer_set(t->timer, td_now_us() + pause_us(t, verdict));
        return;
    }
    uint64_t lost = verdict->delivered ? TD_MIN(verdict->rejected, t->batch.count) : t->batch.count;
    td_series_record(t->lost, (double)lost);
    td_series_record(t->exported, (double)(t->batch.count - lost));
    td_buf_consume(&t->queue, t->batch.bytes);
    t->queued -= t->batch.count;
    memset(&t->batch, 0, sizeof t->batch);
    plan_batch(t, td_now_us());
}

static void hold_series(td_tracer *t, td_metrics *metrics) {
    static const td_metric exported = {"torchd_spans_exported_total",
                                       "Spans that the collector took", TD_COUNTER, NULL, 0};
    static const td_metric dropped = {"torchd_spans_dropped_total",
                                      "Spans lost to a slow or failing collector", TD_COUNTER, NULL,
                                      0};
    td_pair reasons[] = {{TD_STR("reason"), TD_STR("queue_full")},
                         {TD_STR("reason"), TD_STR("export_failed")}};
    t->exported = td_series_hold(metrics, &exported, NULL, 0);
    t->overflowed = td_series_hold(metrics, &dropped, &reasons[0], 1);
    t->lost = td_series_hold(metrics, &dropped, &reasons[1], 1);
}

bool td_tracer_new(const td_tracer_args *args, td_tracer **tracer, td_error *err) {
    *tracer = NULL;
    if (!td_enabled(args->settings, TD_S_TRACING)) {
        td_trace_options_note_unused(args->settings);
        return true;
    }
    td_trace_options options;
    if (!td_trace_options_read(&options, args->settings, err)) {
        json_decref(options.job);
        return false;
    }
    td_tracer *t = *tracer = td_calloc(1, sizeof *t);
    t->options = options;
    t->shown_url = td_hide_url_secrets(td_json_get_text(options.job, "url"));
    t->timer = td_timer_new(args->loop, send_batch, t);
    t->courier = (td_courier){.loop = args->loop,
                              .reaper = args->reaper,
                              .options = &t->options,
                              .program = td_format("%s/torchd-otlp", args->lib_dir),
                              .done = on_verdict,
                              .data = t};
    td_courier_init(&t->courier);
    hold_series(t, args->metrics);
    td_log(TD_INFO, "Tracing to %s, at a ratio of %g%s", t->shown_url, options.sampler.ratio,
           options.sampler.follows_parent ? " where no caller has decided" : "");
    return true;
}

/* With no pauses: a batch that fails twice ends it. */
static void flush(td_tracer *t) {
    uint64_t deadline_us = td_now_us() + LAST_FLUSH_US;
    for (int failures = 0; t->queued && failures < 2 && td_now_us() < deadline_us;) {
        if (!t->courier.busy) send_batch(t);
        td_courier_wait(&t->courier, deadline_us);
        failures += t->batch.count > 0;
    }
    if (t->queued)
        td_log(TD_WARN, "The last %" PRIu32 " spans did not reach %s", t->queued, t->shown_url);
}

void td_tracer_free(td_tracer *t) {
    if (!t) return;
    flush(t);
    td_courier_fini(&t->courier);
    td_timer_free(t->timer);
    td_series_release(t->exported);
    td_series_release(t->overflowed);
    td_series_release(t->lost);
    td_buf_fini(&t->queue);
    json_decref(t->options.job);
    free(t->courier.program);
    free(t->shown_url);
    free(t);
}

bool td_tracer_hides_variable(const td_tracer *t, td_str name) {
    return t->options.uses_header_variables && td_trace_is_header_variable(name);
}
