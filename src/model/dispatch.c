/* A request's way through a model: feeds the scheduler, and carries out its decisions. */
#include <inttypes.h>

#include "model/internal.h"
#include "model/spans.h"

static td_worker *worker_of(td_lane *lane) {
    return TD_CONTAINER(lane, td_worker, lane);
}

void td_request_pause(td_request *request, bool paused) {
    td_lane *lane = request->paused_lane;
    if (paused && !lane && request->job.batch) {
        lane = request->paused_lane = request->job.batch->lane;
        lane->pauses++;
    } else if (!paused && lane) {
        request->paused_lane = NULL;
        lane->pauses--;
        td_lane_resume(lane, td_now_us());
        td_task_post(request->model->host->loop, &request->model->pump);
    }
    if (lane) td_channel_pause(&worker_of(lane)->channel, lane->pauses > 0);
}

/* It has left the scheduler, from a batch or else from the queue. `err` may be NULL. */
static void end(td_request *request, td_request_outcome outcome, bool in_batch,
                const td_error *err) {
    td_model *m = request->model;
    td_meters_request(&m->meters, request, outcome, td_now_us());
    if (request->spans) td_spans_end(request, (td_spans_ending){outcome, err, in_batch, false});
    td_request_pause(request, false);
    request->model = NULL;
    if (m->target_workers == 0) td_model_changed(m); /* it may have been the last to wait for */
}

/* For a request that ends without its worker's last word. Returns whether it was in a batch. */
static bool withdraw(td_request *request) {
    td_job *job = &request->job;
    bool in_batch = job->batch != NULL;
    if (in_batch) td_frames_send_cancel(worker_of(job->batch->lane), job->batch, job->index);
    td_sched_remove(&request->model->sched, job);
    return in_batch;
}

void td_dispatch_reply(td_request *request, const td_reply *reply) {
    if (reply->last) {
        td_sched_remove(&request->model->sched, &request->job);
        end(request, TD_REQUEST_ANSWERED, true, NULL);
    }
    request->sink->reply(request, reply);
}

void td_dispatch_fail(td_request *request, const td_error *err) {
    bool in_batch = withdraw(request);
    end(request, err->code == TD_INVALID ? TD_REQUEST_INVALID : TD_REQUEST_FAILED, in_batch, err);
    request->sink->fail(request, err);
}

/* It leaves this model with no outcome, for another, where its time limits run on. */
static void release(td_request *request) {
    td_model *m = request->model;
    bool in_batch = withdraw(request);
    if (request->spans)
        td_spans_end(request, (td_spans_ending){.in_batch = in_batch, .passed_on = true});
    request->model = NULL;
    request->first_arrived_us = request->job.arrived_us;
    td_model_changed(m);
}

void td_dispatch_pass_on(td_request *request, const td_error *err) {
    td_model *m = request->model;
    if (!m->package.native || !m->package.handler) {
        td_dispatch_fail(request, err);
        return;
    }
    release(request);
    td_error refusal;
    if (!td_understudy_submit(request, m, &refusal)) request->sink->fail(request, &refusal);
}

/* A describe is about the model that it was sent to. */
static td_request *first_movable(const td_model *m) {
    TD_EACH(td_job, job, &m->sched.queue, link) {
        if (td_request_of(job)->purpose != TD_TO_DESCRIBE) return td_request_of(job);
    }
    return NULL;
}

void td_model_hand_over(td_model *from, td_model *to) {
    /* From the start each time, since a failure may cancel others. */
    for (td_request *request; (request = first_movable(from));) {
        release(request);
        td_error refusal;
        if (!td_request_submit(request, to, &refusal)) request->sink->fail(request, &refusal);
    }
}

void td_request_cancel(td_request *request) {
    td_model *m = request->model;
    if (!m) return;
    td_sched_caller_left(&m->sched, &request->job, td_now_us());
    bool in_batch = withdraw(request);
    end(request, TD_REQUEST_CANCELLED, in_batch, NULL);
    td_task_post(m->host->loop, &m->pump);
}

/* The shorter of the model's limit and the caller's; 0 for none. */
static uint64_t time_limit_us(const td_request *request, const td_model *m) {
    uint64_t limit_us = td_number(&m->settings, TD_S_CLIENT_TIMEOUT) * TD_MS;
    if (!limit_us || !request->timeout_us) return TD_MAX(limit_us, request->timeout_us);
    return TD_MIN(limit_us, request->timeout_us);
}

static void expire(const td_sched_action *action, uint64_t now_us) {
    const td_job *job = action->job;
    td_request *request = td_request_of(action->job);
    const td_model *m = request->model;
    const char *name = m->package.name;
    uint64_t waited_ms = (now_us - job->arrived_us) / TD_MS;
    if (action->batch)
        td_frames_send_cancel(worker_of(action->batch->lane), action->batch, job->index);
    td_error err;
    if (action->cause == TD_STATE_LOST) {
        td_sequence_fail_lost(m, &err);
    } else if (action->cause == TD_BATCH_SILENT) {
        td_fail(&err, TD_EXPIRED,
                "Model \"%s\" was silent on this request for %" PRIu64
                " s. If it needs longer, raise responseTimeout or --response-timeout",
                name, m->sched.policy.response_timeout_us / TD_SECOND);
    } else if (now_us >= job->deadline_us) {
        td_fail(&err, TD_EXPIRED, "Model \"%s\" had not answered after %" PRIu64 " ms, %s", name,
                waited_ms,
                time_limit_us(request, m) == request->timeout_us
                    ? "the caller's own time limit (its deadline, or its timeout parameter)"
                    : "the request's time limit (clientTimeoutInMills)");
    } else {
        td_fail(&err, TD_EXPIRED,
                "Model \"%s\" had no free worker for %" PRIu64
                " ms; add workers, or raise queue_timeout",
                name, waited_ms);
    }
    end(request, err.code == TD_EXPIRED ? TD_REQUEST_EXPIRED : TD_REQUEST_FAILED,
        action->batch != NULL, &err);
    request->sink->fail(request, &err);
}

static void time_out(td_worker *w) {
    td_error cause;
    td_fail(&cause, TD_INTERNAL,
            "It timed out: no answer within the response timeout of %" PRIu64
            " s. If the model needs longer, raise responseTimeout or --response-timeout",
            w->model->sched.policy.response_timeout_us / TD_SECOND);
    td_worker_abort(w, &cause);
}

void td_dispatch_pump(void *model) {
    td_model *m = model;
    uint64_t now_us = td_now_us();
    for (td_sched_action action; td_sched_next(&m->sched, now_us, &action);) {
        switch (action.verb) {
        case TD_SCHED_SEND:
            td_frames_send_batch(worker_of(action.lane), action.batch);
            break;
        case TD_SCHED_EXPIRE:
            expire(&action, now_us);
            break;
        case TD_SCHED_RECALL:
            td_worker_recall(worker_of(action.lane));
            break;
        case TD_SCHED_TIMEOUT:
            time_out(worker_of(action.lane));
            break;
        }
    }
    td_timer_advance(m->pump_timer, td_sched_deadline_us(&m->sched));
}

static uint64_t deadline_us(const td_request *request, const td_model *m, uint64_t arrived_us) {
    uint64_t limit_us = time_limit_us(request, m);
    /* A caller may ask for longer than the clock can count. */
    return limit_us && limit_us < TD_NEVER - arrived_us ? arrived_us + limit_us : TD_NEVER;
}

static bool refuse_for_room(td_model *m, uint64_t now_us, td_error *err) {
    if (m->sched.policy.tickets) /* which is the mode's purpose, and so is not logged */
        return td_fail(err, TD_QUEUE_FULL,
                       "Model \"%s\" has no free worker, and with useJobTicket no request waits. "
                       "Try again, or add workers",
                       m->package.name);
    td_fail(err, TD_QUEUE_FULL,
            "The queue of model \"%s\" is full, with %" PRIu32
            " requests waiting. Try again, add workers, or raise job_queue_size",
            m->package.name, m->sched.queued);
    if (td_log_may_repeat(&m->quiet_until_us, 10 * TD_SECOND, now_us))
        td_log(TD_WARN, "%s", err->message);
    return false;
}

static bool enqueue(td_request *request, td_model *m, td_error *err) {
    uint64_t now_us = td_now_us();
    uint64_t arrived_us = request->first_arrived_us ? request->first_arrived_us : now_us;
    request->job =
        (td_job){.deadline_us = deadline_us(request, m, arrived_us), .bytes = request->headers.len};
    request->opens_sequence = false; /* it may come from the queue of a model with sequences */
    if (request->purpose != TD_TO_PREDICT) request->job.batch_class = TD_BATCH_ALONE;
    for (uint32_t i = 0; i < request->input_count; i++) {
        const td_input *input = &request->inputs[i];
        request->job.bytes += input->name.len + input->content_type.len + input->value.len;
    }
    if (!td_sched_has_room(&m->sched)) {
        /* Arrivals are dispatched together, later, so free workers may yet take this burst. */
        td_dispatch_pump(m);
        if (!td_sched_has_room(&m->sched)) return refuse_for_room(m, now_us, err);
    }
    bool in_sequence = m->sched.policy.sequences.most_open && request->purpose != TD_TO_DESCRIBE;
    if (in_sequence && !td_sequence_join(request, m, now_us, err)) return false;
    td_sched_push(&m->sched, &request->job, arrived_us);
    return true;
}

static bool refuse_native(const td_request *request, const td_model *m, td_error *err) {
    static const char *const wanted[] = {
        [TD_TO_EXPLAIN] = "Explanations need", [TD_TO_DESCRIBE] = "customized=true needs"};
    return td_fail(err, TD_INVALID,
                   "%s a Python handler, and model \"%s\" has none: it runs on the native runtime "
                   "'%s', which only predicts",
                   wanted[request->purpose], m->package.name, m->package.native);
}

static bool take_in(td_request *request, td_model *m, td_error *err) {
    td_elastic_note_request(m);
    if (m->target_workers > 0 && td_pool_has_hope(m)) return enqueue(request, m, err);
    td_model_check_ready(m, err);
    return false;
}

bool td_request_submit(td_request *request, td_model *m, td_error *err) {
    bool needs_python = request->purpose != TD_TO_PREDICT && m->package.native;
    if (needs_python && m->package.handler && m->target_workers)
        return td_understudy_submit(request, m, err);
    request->spans = m->host->tracer ? td_spans_begin(request, m) : NULL;
    bool is_impossible = needs_python && !m->package.handler;
    bool is_taken = is_impossible ? refuse_native(request, m, err) : take_in(request, m, err);
    request->first_arrived_us = 0;
    if (is_taken) {
        request->model = m;
        td_task_post(m->host->loop, &m->pump);
        return true;
    }
    td_request_outcome outcome = TD_REQUEST_UNAVAILABLE;
    if (err->code == TD_QUEUE_FULL) outcome = TD_REQUEST_QUEUE_FULL;
    if (err->code == TD_INVALID) outcome = TD_REQUEST_INVALID;
    td_meters_request(&m->meters, request, outcome, 0);
    if (request->spans) td_spans_end(request, (td_spans_ending){.outcome = outcome, .err = err});
    return false;
}
