/* Between requests and a worker's frames. Nothing that a worker sends is trusted. */
#include <inttypes.h>

#include "base/json.h"
#include "model/internal.h"
#include "model/shelving.h"
#include "model/spans.h"

static void put_request(td_worker *w, const td_request *r, td_shelf_room *room) {
    td_buf *out = &w->channel.out;
    td_wire_request head = {r->kind, r->input_count, r->id, r->headers};
    td_buf headers = {0};
    if (r->opens_sequence) {
        td_buf_add_str(&headers, r->headers);
        td_sequence_add_opening_headers(&headers, r);
        head.headers = td_buf_str(&headers);
    }
    td_wire_put_request(out, &head);
    if (r->opens_sequence) td_buf_fini(&headers);
    for (uint32_t i = 0; i < r->input_count; i++) td_shelving_put_input(w, &r->inputs[i], room);
}

void td_frames_send_batch(td_worker *w, const td_batch *batch) {
    td_buf *out = &w->channel.out;
    size_t mark = td_frame_begin(out, TD_FRAME_BATCH, batch->id);
    td_wire_put_u32(out, batch->count);
    td_shelf_room room = td_shelving_room(w, batch);
    for (uint32_t i = 0; i < batch->count; i++)
        put_request(w, td_request_of(batch->jobs[i]), &room);
    td_frame_end(out, mark);
    td_channel_flush_soon(&w->channel);
    if (w->model->host->tracer) td_spans_sent(w, batch);
}

void td_frames_send_cancel(td_worker *w, const td_batch *batch, uint32_t index) {
    if (w->model->sched.policy.lanes == TD_LANES_IN_TURN || !w->channel.watch) return;
    size_t mark = td_frame_begin(&w->channel.out, TD_FRAME_CANCEL, batch->id);
    td_wire_put_u32(&w->channel.out, index);
    td_frame_end(&w->channel.out, mark);
    td_channel_flush_soon(&w->channel);
}

static void on_ready(td_worker *w, json_t *doc) {
    td_model *m = w->model;
    bool is_language = m->package.native && json_is_object(json_object_get(doc, "language"));
    if (!td_modes_settle(&m->modes, &m->settings, &m->package, is_language)) {
        td_error cause;
        td_fail(&cause, TD_INTERNAL, "Its file is now another kind of model; register it again");
        td_worker_abort(w, &cause);
        return;
    }
    if (is_language) {
        m->sched.policy = m->modes.policy; /* the same ever since the first lane opened */
        td_token_meters_init(&m->token_meters, &m->meters);
    }
    json_decref(m->metadata);
    m->metadata = json_incref(doc);
    w->tokens = (td_wire_tokens){0};
    td_worker_loaded(w);
}

static bool on_load_reply(td_worker *w, const td_frame *frame) {
    json_t *doc = json_loadb(frame->payload.ptr, frame->payload.len, JSON_ALLOW_NUL, NULL);
    bool ok = w->state == TD_WORKER_LOADING && json_is_object(doc);
    if (ok && frame->type == TD_FRAME_READY) {
        on_ready(w, doc);
    } else if (ok) {
        bool out_of_memory = json_is_true(json_object_get(doc, "out_of_memory"));
        td_error cause;
        td_fail(&cause, out_of_memory ? TD_OUT_OF_MEMORY : TD_INTERNAL, "%s",
                td_str_of(td_json_get_text(doc, "message")).ptr);
        const td_package *p = &w->model->package;
        bool is_bare_model = !p->handler && !p->preset && !p->plugin_file;
        if (td_str_is(td_str_of(p->handler), TD_TORCHSCRIPT_HANDLER) && w->model->why_python)
            td_fail(&cause, cause.code, "%s. Python was tried, as %s", cause.message, p->why);
        if (is_bare_model && json_is_true(json_object_get(doc, "unsupported")) &&
            !td_understudy_adopts(w->model))
            td_fail(&cause, cause.code,
                    "%s. Or let Python run it: pack it with --handler base_handler", cause.message);
        cause.detail = td_json_get_text(doc, "detail");
        td_worker_abort(w, &cause);
    }
    json_decref(doc);
    return ok;
}

static void log_failure(const td_worker *w, const td_request *request, const td_error *err) {
    enum { MOST_PER_SECOND = 10 };
    td_model *m = w->model;
    uint64_t second = td_now_us() / TD_SECOND;
    if (second != m->failure_log.second) m->failure_log.count = 0;
    m->failure_log.second = second;
    if (++m->failure_log.count > MOST_PER_SECOND) return;
    td_log(TD_ERROR, "%s: request %.*s failed: %s%s", w->label, TD_STR_ARG(request->id),
           err->message,
           m->failure_log.count == MOST_PER_SECOND ? " (no more are logged in this second)" : "");
}

static void deliver(const td_worker *w, td_request *request, const td_wire_result *result) {
    static const td_code codes[TD_OUTCOME_COUNT] = {
        [TD_OUTCOME_BAD_INPUT] = TD_INVALID,  [TD_OUTCOME_FAILED] = TD_MODEL_FAILED,
        [TD_OUTCOME_REFUSED] = TD_REFUSED,    [TD_OUTCOME_OUT_OF_MEMORY] = TD_OUT_OF_MEMORY,
        [TD_OUTCOME_TOO_LARGE] = TD_INTERNAL, [TD_OUTCOME_UNSUPPORTED] = TD_INVALID,
    };
    td_code code = codes[result->outcome];
    bool has_status = code == TD_OK || code == TD_REFUSED;
    uint64_t limit = td_number(&request->model->settings, TD_S_MAX_RESPONSE_SIZE);
    td_error err;
    if (has_status && (result->status < 200 || result->status > 999)) {
        td_fail(&err, TD_MODEL_FAILED, "The handler set the status %" PRIu32 "; use 200 to 999",
                result->status);
    } else if (code != TD_OK) {
        td_fail(&err, code, "%.*s", TD_STR_ARG(result->body));
        err.status = result->status;
        err.tags = result->headers;
        if (result->body.len <= TD_WIRE_MAX_MESSAGE_BYTES) err.uncut = result->body;
    } else if (result->body.len > limit) {
        td_fail(&err, TD_INTERNAL, "The answer has %zu bytes; max_response_size is %" PRIu64,
                result->body.len, limit);
    } else {
        bool last = result->outcome == TD_OUTCOME_OK;
        /* TorchServe reads the header only where both modes are on. */
        if (request->job.sequence && w->model->sched.policy.lanes == TD_LANES_STEPPING)
            td_sequence_read_ends(w->model, result->headers);
        td_dispatch_reply(request,
                          &(td_reply){result->status, result->headers, result->body, last});
        return;
    }
    if (err.code != TD_INVALID && err.code != TD_REFUSED) log_failure(w, request, &err);
    if (result->outcome == TD_OUTCOME_UNSUPPORTED) {
        td_dispatch_pass_on(request, &err);
    } else {
        td_dispatch_fail(request, &err);
    }
}

static void finish_batch(td_worker *w, td_batch *batch, uint32_t busy_us) {
    td_model *m = w->model;
    for (uint32_t i = 0; i < batch->count; i++) {
        if (!batch->jobs[i]) continue;
        td_error err;
        td_fail(&err, TD_INTERNAL, "The worker finished its batch without answering this request");
        td_dispatch_fail(td_request_of(batch->jobs[i]), &err);
    }
    if (m->package.native) td_meters_handler_time(&m->meters, busy_us);
    td_meters_batch(&m->meters, batch->count, busy_us);
    atomic_store_explicit(&w->gate->answered, batch->id, memory_order_release);
    td_backoff_served(&w->backoff);
    td_sched_finish(&m->sched, batch, busy_us, td_now_us());
}

static bool on_results(td_worker *w, td_batch *batch, const td_frame *frame) {
    td_str rest = frame->payload;
    uint32_t count = 0, busy_us = 0;
    if (!td_wire_take_u32(&rest, &count) || !td_wire_take_u32(&rest, &busy_us)) return false;
    /* Talking to nobody is no progress, or an endless stream would keep its worker for ever. */
    bool awaited = td_batch_first_job(batch) != NULL;
    for (uint32_t i = 0; i < count; i++) {
        td_wire_result result;
        if (!td_shelving_take_result(w, &rest, &result) || result.index >= batch->count ||
            result.outcome >= TD_OUTCOME_COUNT || result.headers.len > TD_WIRE_MAX_HEADERS_BYTES)
            return false;
        td_job *job = batch->jobs[result.index];
        if (!job) continue; /* it has ended already */
        td_request *request = td_request_of(job);
        if (request->spans) td_spans_heard(request->spans, &result, busy_us);
        deliver(w, request, &result);
    }
    if (rest.len) return false;
    if (frame->type == TD_FRAME_RESULTS) {
        finish_batch(w, batch, busy_us);
    } else if (awaited) {
        td_sched_heard(&w->model->sched, batch, td_now_us());
    }
    return true;
}

static bool on_batch_reply(td_worker *w, const td_frame *frame) {
    if (w->state != TD_WORKER_READY) return false;
    td_batch *batch = td_sched_find_batch(&w->model->sched, &w->lane, frame->batch_id);
    if (!batch) return false;
    if (frame->type != TD_FRAME_SKIPPED) {
        w->answering_id = TD_MAX(w->answering_id, batch->id);
        if (!on_results(w, batch, frame)) return false;
    } else if (batch->id <= w->lane.recalled_id && batch->id != w->answering_id) {
        td_sched_skip(&w->model->sched, &w->lane, td_now_us());
    } else {
        return false;
    }
    td_task_post(w->model->host->loop, &w->model->pump);
    td_worker_batch_ended(w);
    return true;
}

static bool on_token_news(td_worker *w, const td_frame *frame) {
    td_model *m = w->model;
    if (w->state != TD_WORKER_READY || !m->modes.is_language) return false;
    if (frame->type == TD_FRAME_TOKENS)
        return td_token_meters_report(&m->token_meters, &w->tokens, frame->payload);
    const td_batch *batch = td_sched_find_batch(&m->sched, &w->lane, frame->batch_id);
    td_job *job = batch ? td_batch_first_job(batch) : NULL;
    if (job) td_token_meters_first(&m->token_meters, td_now_us() - job->arrived_us);
    if (job && td_request_of(job)->spans) td_spans_first_token(td_request_of(job)->spans);
    return batch;
}

static bool on_frame(td_worker *w, const td_frame *frame) {
    td_str payload = frame->payload;
    td_wire_metric metric;
    switch (frame->type) {
    case TD_FRAME_READY:
    case TD_FRAME_LOAD_FAILED:
        return on_load_reply(w, frame);
    case TD_FRAME_RESULTS:
    case TD_FRAME_PARTIAL:
    case TD_FRAME_SKIPPED:
        return on_batch_reply(w, frame);
    case TD_FRAME_FIRST_TOKEN:
    case TD_FRAME_TOKENS:
        return on_token_news(w, frame);
    case TD_FRAME_METRIC:
        if (!td_wire_take_metric(&payload, &metric)) return false;
        td_meters_custom(&w->model->meters, &metric);
        return true;
    default:
        return false;
    }
}

void td_frames_receive(void *worker, const td_frame *frame) {
    if (on_frame(worker, frame)) return;
    td_error cause;
    td_fail(&cause, TD_INTERNAL, "It sent a malformed or unexpected frame, of type %" PRIu32,
            frame->type);
    td_worker_abort(worker, &cause);
}
