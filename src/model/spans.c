#include "model/spans.h"

#include <stdlib.h>

#include "model/internal.h"

struct td_request_spans {
    const td_model *model;
    td_trace_context parent;
    td_str state, authorization;
    uint64_t arrived_us;
    struct {
        td_trace_context own;
        td_trace_context first; /* the span of the batch's first traced request */
        uint32_t size;
        unsigned worker_id;
        int pid;
        uint64_t began_us, busy_us, first_token_us; /* each 0 until the worker has told */
        bool finished;
    } batch;
};

td_request_spans *td_spans_begin(const td_request *request, const td_model *m) {
    td_request_spans found = {.model = m};
    td_pair header;
    for (td_str rest = request->headers; td_wire_take_pair(&rest, &header);) {
        if (td_str_is(header.name, "traceparent")) td_traceparent_read(header.value, &found.parent);
        if (td_str_is(header.name, "tracestate")) found.state = header.value;
        if (td_str_is_i(header.name, "authorization")) found.authorization = header.value;
    }
    if (!(found.parent.flags & TD_TRACE_SAMPLED)) return NULL;
    found.arrived_us = td_now_us();
    return memcpy(td_malloc(sizeof found), &found, sizeof found);
}

void td_spans_sent(const td_worker *w, const td_batch *batch) {
    const td_request_spans *first = NULL;
    for (uint32_t i = 0; i < batch->count; i++) {
        td_request_spans *s = td_request_of(batch->jobs[i])->spans;
        if (!s) continue;
        if (!first) first = s;
        s->batch.own = td_tracer_child(w->model->host->tracer, &s->parent);
        s->batch.first = first->batch.own;
        s->batch.size = batch->count;
        s->batch.worker_id = w->id;
        s->batch.pid = w->child.pid;
    }
}

/* A frame can only come late, so of a stream's the earliest start is the nearest to the truth. */
void td_spans_heard(td_request_spans *s, const td_wire_result *result, uint32_t busy_us) {
    uint64_t now_us = td_now_us();
    s->batch.finished = result->outcome != TD_OUTCOME_CHUNK;
    uint64_t began_us = now_us - TD_MIN(busy_us, now_us - s->arrived_us);
    if (!s->batch.began_us || began_us < s->batch.began_us) s->batch.began_us = began_us;
    /* After 71 minutes the worker's count stops. */
    s->batch.busy_us = busy_us == UINT32_MAX ? now_us - s->batch.began_us : busy_us;
}

void td_spans_first_token(td_request_spans *s) {
    s->batch.first_token_us = td_now_us();
}

static void start(td_span *span, const td_request *request, const char *name, uint64_t start_us,
                  uint64_t end_us) {
    const td_request_spans *s = request->spans;
    *span = (td_span){.head = {.parent = s->parent, .start_us = start_us, .end_us = end_us},
                      .name = td_str_of(name),
                      .state = s->state,
                      .authorization = s->authorization};
    td_span_add_text(span, "torchd.model.name", td_str_of(s->model->package.name));
    td_span_add_text(span, "torchd.model.version", td_str_of(s->model->package.version));
}

/* For the spans in which the request ended. */
static void add_ending(td_span *span, td_spans_ending ending) {
    td_str outcome =
        td_str_of(ending.passed_on ? "passed_on" : td_request_outcome_name(ending.outcome));
    td_span_add_text(span, "torchd.outcome", outcome);
    if (!ending.err) return;
    span->head.failed = true;
    span->cause = td_str_of(ending.err->message);
    td_span_add_text(span, "error.type", outcome);
}

static void emit_child(td_tracer *tracer, td_span *span) {
    span->head.own = td_tracer_child(tracer, &span->head.parent);
    td_tracer_emit(tracer, span);
}

static void emit_batch(td_tracer *tracer, const td_request *request, td_spans_ending ending,
                       uint64_t now_us) {
    const td_request_spans *s = request->spans;
    td_span span;
    start(&span, request, "batch", request->job.sent_us, now_us);
    span.head.own = s->batch.own;
    if (memcmp(&s->batch.first, &s->batch.own, sizeof s->batch.own) != 0)
        span.head.link = s->batch.first;
    char id[2 * sizeof s->batch.first.span_id];
    td_trace_write_hex(s->batch.first.span_id, sizeof s->batch.first.span_id, id);
    td_span_add_text(&span, "torchd.batch.id", (td_str){id, sizeof id});
    td_span_add_number(&span, "torchd.batch.size", s->batch.size);
    td_span_add_number(&span, "torchd.worker.id", s->batch.worker_id);
    td_span_add_number(&span, "torchd.worker.pid", (uint64_t)s->batch.pid);
    if (s->batch.first_token_us)
        td_span_add_number(&span, "torchd.time_to_first_token_us",
                           s->batch.first_token_us - s->arrived_us);
    add_ending(&span, ending);
    td_tracer_emit(tracer, &span);
}

/* What the worker says of its time is kept within what the server saw. */
static void emit_inference(td_tracer *tracer, const td_request *request, td_spans_ending ending,
                           uint64_t now_us) {
    const td_request_spans *s = request->spans;
    uint64_t start_us = TD_MAX(s->batch.began_us, request->job.sent_us);
    td_span span;
    start(&span, request, "inference", start_us,
          s->batch.finished ? TD_MIN(start_us + s->batch.busy_us, now_us) : now_us);
    span.head.parent = s->batch.own;
    const char *native = s->model->package.native;
    td_span_add_text(&span, "torchd.runtime", td_str_of(native ? native : "python"));
    add_ending(&span, ending);
    emit_child(tracer, &span);
}

void td_spans_end(td_request *request, td_spans_ending ending) {
    td_request_spans *s = request->spans;
    td_tracer *tracer = s->model->host->tracer;
    uint64_t now_us = td_now_us();
    td_span queue;
    start(&queue, request, "queue", s->arrived_us, ending.in_batch ? request->job.sent_us : now_us);
    if (!ending.in_batch) add_ending(&queue, ending);
    emit_child(tracer, &queue);
    if (ending.in_batch) emit_batch(tracer, request, ending, now_us);
    /* Of a worker that has said nothing, nobody knows when it began, or whether. */
    if (ending.in_batch && s->batch.began_us) emit_inference(tracer, request, ending, now_us);
    free(s);
    request->spans = NULL;
}
