/* Requests. Each must end exactly once, by its deadline, with its own answer or for a true cause,
 * and must start at most once. */
#include <inttypes.h>

#include "world.h"

typedef struct {
    td_request request;
    uint32_t id;
    sim_pool *pool;
    td_buf headers;
    td_timer *reader; /* while it is behind on its stream */
    uint64_t sent_us, deadline_us, paused_before_us;
    bool is_patient, started, was_killed, ended, answered;
} call;

static uint32_t call_count(void) {
    return (uint32_t)(world.calls.len / sizeof(call *));
}

static call *call_by_id(uint32_t id) {
    require(id < call_count(), "there is no request %u", id);
    return ((call **)world.calls.ptr)[id];
}

static call *call_of(td_request *request) {
    return TD_CONTAINER(request, call, request);
}

/* For one with no deadline: a wait, then a batch that falls silent near its end. Each reader that
 * falls behind gives that batch more time. */
static uint64_t longest_us(const call *c) {
    const sim_plan *plan = &world.plan;
    return (plan->queue_timeout_s + plan->response_timeout_s + 1) * TD_SECOND + world.paused_us -
           c->paused_before_us;
}

static void end(call *c, sim_seen how) {
    require(!c->ended, "request %u ends twice", c->id);
    require(world.now_us <= TD_MIN(c->deadline_us, c->sent_us + longest_us(c)),
            "request %u ends late, after %" PRIu64 " us", c->id, world.now_us - c->sent_us);
    c->ended = true;
    c->answered = how == SEEN_ANSWER;
    c->pool->in_hand--;
    sim_tally[how]++;
    td_timer_free(c->reader);
    c->reader = NULL;
}

static void catch_up(void *data) {
    call *c = data;
    td_timer_free(c->reader);
    c->reader = NULL;
    td_request_pause(&c->request, false);
}

static void hang_up(call *c) {
    td_log(TD_DEBUG, "* request %u is left", c->id);
    td_request_cancel(&c->request);
    end(c, SEEN_CANCEL);
}

static void on_reply(td_request *request, const td_reply *reply) {
    call *c = call_of(request);
    require(!c->ended, "request %u gets a reply after its end", c->id);
    require(td_str_eq(reply->body, request->id), "request %u gets another's answer", c->id);
    if (reply->last) {
        td_log(TD_DEBUG, "* request %u is answered", c->id);
        end(c, SEEN_ANSWER);
    } else if (!c->is_patient && one_in(20)) {
        hang_up(c);
    } else if (!c->is_patient && !c->reader && one_in(20)) {
        td_log(TD_DEBUG, "* request %u pauses", c->id);
        sim_tally[SEEN_PAUSE]++;
        td_request_pause(request, true);
        c->reader = td_timer_new(&world.loop, catch_up, c);
        uint64_t pause_us = any_below(one_in(4) ? 3 * TD_SECOND : 100 * TD_MS);
        uint64_t added_us = pause_us + world.plan.response_timeout_s * TD_SECOND;
        world.paused_us += added_us;
        world.paused_until_us = TD_MAX(world.paused_until_us, world.now_us + added_us);
        td_timer_set(c->reader, world.now_us + pause_us);
    }
}

static bool is_out_of_time(const call *c) {
    const sim_plan *plan = &world.plan;
    uint64_t waited_us = world.now_us - c->sent_us;
    if (world.now_us >= c->deadline_us) return true;
    if (!c->started && waited_us >= plan->queue_timeout_s * TD_SECOND) return true;
    return plan->mode == SIM_ASYNC && c->pool->troubled &&
           waited_us >= plan->response_timeout_s * TD_SECOND;
}

static bool cannot_be_served(const call *c, bool was_accepted) {
    const sim_pool *pool = c->pool;
    if (world.plan.sequences) return true; /* its sequence's state may be lost */
    if (pool->stopped && (!was_accepted || world.now_us >= pool->stop_by_us || pool->model->held))
        return true;
    return pool->troubled && !sim_count_serving(pool);
}

static bool is_full(const sim_pool *pool) {
    return world.plan.tickets || world.plan.sequences || pool->in_hand > world.plan.queue_size;
}

static void fail_with(call *c, const td_error *err, bool was_accepted) {
    td_log(TD_DEBUG, "* request %u fails: %s", c->id, err->message);
    sim_seen how = SEEN_COUNT;
    if (td_str_starts_i(td_str_of(err->message), "Worker died")) {
        if (c->was_killed) how = SEEN_LOST_WITH_WORKER;
    } else if (err->code == TD_EXPIRED) {
        if (is_out_of_time(c)) how = SEEN_EXPIRY;
    } else if (err->code == TD_UNAVAILABLE) {
        if (cannot_be_served(c, was_accepted)) how = SEEN_UNAVAILABLE;
    } else if (err->code == TD_QUEUE_FULL) {
        if (is_full(c->pool)) how = SEEN_QUEUE_FULL;
    }
    require(how != SEEN_COUNT, "request %u fails without cause: %s", c->id, err->message);
    end(c, how);
}

static void on_fail(td_request *request, const td_error *err) {
    fail_with(call_of(request), err, true);
}

static uint32_t send_call(bool is_patient) {
    static const td_sink sink = {on_reply, on_fail};
    call *c = td_malloc(sizeof *c);
    /* A pause that began earlier still holds up a call that joins its worker. */
    uint64_t pause_left_us = TD_MAX(world.paused_until_us, world.now_us) - world.now_us;
    *c = (call){.id = call_count(),
                .pool = world.serving,
                .sent_us = world.now_us,
                .deadline_us = TD_NEVER,
                .paused_before_us = world.paused_us - pause_left_us,
                .is_patient = is_patient};
    td_buf_add(&world.calls, (void *)&c, sizeof(call *));
    td_request *request = &c->request;
    *request = (td_request){.id = {(const char *)&c->id, sizeof c->id}, .sink = &sink};
    if (world.plan.client_timeout_ms)
        c->deadline_us = c->sent_us + world.plan.client_timeout_ms * TD_MS;
    if (!is_patient && one_in(4)) {
        request->timeout_us = 1 + any_below(one_in(2) ? 20 * TD_MS : TD_SECOND);
        c->deadline_us = TD_MIN(c->deadline_us, c->sent_us + request->timeout_us);
    }
    if (!is_patient && one_in(16)) request->purpose = TD_TO_EXPLAIN;
    if (!is_patient && world.plan.sequences) {
        td_wire_put_pair(&c->headers, TD_STR("ts_request_sequence_id"),
                         (td_str){&"abcdef"[any_below(6)], 1});
        request->headers = td_buf_str(&c->headers);
    }
    td_log(TD_DEBUG, "* request %u is sent", c->id);
    c->pool->in_hand++;
    c->pool->asked_us = world.now_us;
    td_error err;
    if (!td_request_submit(request, c->pool->model, &err)) fail_with(c, &err, false);
    return c->id;
}

void sim_call(void) {
    send_call(false);
}

uint32_t sim_call_patiently(void) {
    return send_call(true);
}

bool sim_was_answered(uint32_t id) {
    return call_by_id(id)->answered;
}

void sim_hang_up(void) {
    if (!call_count()) return;
    call *c = call_by_id(call_count() - 1 - (uint32_t)any_below(TD_MIN(call_count(), 10U)));
    if (!c->ended) hang_up(c);
}

void sim_note_started(uint32_t id) {
    call *c = call_by_id(id);
    td_log(TD_DEBUG, "* request %u starts", id);
    require(!c->started, "request %u starts twice", id);
    c->started = true;
}

void sim_note_killed(uint32_t id) {
    call_by_id(id)->was_killed = true;
}

bool sim_is_awaited(uint32_t id) {
    return !call_by_id(id)->ended;
}

uint64_t sim_waited_us(td_job *job) {
    return world.now_us - call_of(td_request_of(job))->sent_us;
}

void sim_note_hand_over(sim_pool *from, sim_pool *to) {
    TD_EACH(td_job, job, &from->model->sched.queue, link) {
        sim_tally[SEEN_HAND_OVER]++;
        call_of(td_request_of(job))->pool = to;
        from->in_hand--;
        to->in_hand++;
    }
}

void sim_callers_fini(void) {
    for (uint32_t id = 0; id < call_count(); id++) {
        call *c = call_by_id(id);
        require(c->ended, "request %u is never answered", id);
        td_buf_fini(&c->headers);
        free(c);
    }
    td_buf_fini(&world.calls);
}
