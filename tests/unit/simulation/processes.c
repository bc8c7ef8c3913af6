/* Workers' processes and their sockets. They load, keep the gate's rules and echo each request's
 * id; or they fail to load, crash, hang and freeze. What they write, and their exit, reach the
 * server a little later, in either order. They object to being started or killed without cause. */
#include <inttypes.h>
#include <signal.h>

#include "world.h"

REPLACES(td_launch);
REPLACES(td_gate_unmap);
REPLACES(td_child_kill);
REPLACES(td_channel_flush_soon);
REPLACES(td_channel_pause);
REPLACES(td_channel_drain);
REPLACES(td_channel_close);

enum { MOST_IN_BATCH = 8, LATENCY_US = 200 };
/* What docs/scheduling.md promises after a failed load; and worker.c's grace for an exit. */
#define LEAST_RETRY_US TD_SECOND
#define EXIT_GRACE_US (2 * TD_SECOND)

typedef struct {
    td_link link;
    uint64_t id, began_us, due_us;
    uint32_t count, chunks_left, calls[MOST_IN_BATCH];
} run;

typedef struct {
    td_link link;
    td_worker *worker;
    sim_pool *pool;
    td_gate gate;
    td_link runs;
    td_buf written; /* and not yet read by the server */
    td_timer *work, *delivery, *exit;
    uint64_t load_us, leave_by_us;
    bool loaded, frozen, dead, paused;
    bool is_faulty; /* it has given the server cause to kill it */
} sim_process;

static sim_process *process_of(const td_worker *w) {
    return TD_CONTAINER(w->gate, sim_process, gate);
}

static sim_process *peer_of(td_channel *c) {
    return process_of(TD_CONTAINER(c, td_worker, channel));
}

static void soon(td_timer *timer) {
    td_timer_advance(timer, world.now_us + any_below(LATENCY_US));
}

static void die(sim_process *p) {
    if (p->dead) return;
    td_log(TD_DEBUG, "* %s dies", p->worker->label);
    p->dead = true;
    TD_EACH(run, r, &p->runs, link) {
        for (uint32_t i = 0; i < r->count; i++) sim_note_killed(r->calls[i]);
        free(r);
    }
    td_list_init(&p->runs);
    soon(p->delivery);
    soon(p->exit);
}

static void turn_faulty(sim_process *p) {
    p->is_faulty = p->pool->troubled = true;
}

static void write_frame(sim_process *p, td_frame_type type, uint64_t batch_id, td_str payload) {
    size_t mark = td_frame_begin(&p->written, type, batch_id);
    td_buf_add_str(&p->written, payload);
    td_frame_end(&p->written, mark);
    soon(p->delivery);
}

static void note_failed_load(const td_worker *w) {
    sim_tally[SEEN_FAILED_LOAD]++;
    sim_pool *pool = sim_pool_of(w->model);
    pool->troubled = true;
    pool->failed_worker_id = w->id;
    pool->failed_us = world.now_us;
}

static void finish_loading(sim_process *p) {
    p->loaded = any_below(100) >= world.bad_loads;
    if (p->loaded) {
        write_frame(p, TD_FRAME_READY, 0, TD_STR("{}"));
        return;
    }
    turn_faulty(p);
    note_failed_load(p->worker);
    p->load_us = TD_NEVER;
    if (one_in(4)) return; /* it hangs */
    if (one_in(2)) write_frame(p, TD_FRAME_LOAD_FAILED, 0, TD_STR("{\"message\": \"no weights\"}"));
    die(p);
}

static void write_results(sim_process *p, const run *r) {
    td_buf payload = {0};
    td_wire_put_u32(&payload, r->count);
    td_wire_put_u32(&payload, (uint32_t)(world.now_us - r->began_us));
    for (uint32_t i = 0; i < r->count; i++) {
        td_wire_result result = {.index = i,
                                 .outcome = r->chunks_left ? TD_OUTCOME_CHUNK : TD_OUTCOME_OK,
                                 .status = 200,
                                 .body = {(const char *)&r->calls[i], sizeof r->calls[i]}};
        td_wire_put_result(&payload, &result);
    }
    write_frame(p, r->chunks_left ? TD_FRAME_PARTIAL : TD_FRAME_RESULTS, r->id,
                td_buf_str(&payload));
    td_buf_fini(&payload);
}

static void advance(sim_process *p, run *r) {
    if (any_below(1000) < world.fatal_batches) {
        turn_faulty(p);
        if (one_in(2)) {
            die(p);
            return;
        }
        td_log(TD_DEBUG, "* %s hangs on batch %" PRIu64, p->worker->label, r->id);
        r->due_us = TD_NEVER;
        /* A step holds every request of its worker. */
        if (world.plan.mode == SIM_STEPS) p->load_us = TD_NEVER;
        return;
    }
    write_results(p, r);
    if (r->chunks_left--) {
        r->due_us = world.now_us + 1 + any_below(world.service_us);
        return;
    }
    td_list_remove(&r->link);
    free(r);
}

static void begin(sim_process *p, const td_frame *frame) {
    if (!td_gate_enter(&p->gate, frame->batch_id)) {
        sim_tally[SEEN_SKIPPED_BATCH]++;
        write_frame(p, TD_FRAME_SKIPPED, frame->batch_id, TD_STR(""));
        return;
    }
    run *r = td_malloc(sizeof *r);
    *r = (run){.id = frame->batch_id,
               .began_us = world.now_us,
               .due_us = world.now_us + 1 + any_below(world.service_us),
               .chunks_left = world.plan.streams ? (uint32_t)any_below(3) : 0};
    td_list_append(&p->runs, &r->link);
    td_str rest = frame->payload;
    td_wire_take_u32(&rest, &r->count);
    require(r->count >= 1 && r->count <= world.plan.batch_size, "a batch of %u", r->count);
    for (uint32_t i = 0; i < r->count; i++) {
        td_wire_request request;
        require(td_wire_take_request(&rest, &request), "a batch is cut short");
        memcpy(&r->calls[i], request.id.ptr, sizeof r->calls[i]);
        sim_note_started(r->calls[i]);
    }
}

static bool can_take_more(const sim_process *p) {
    return world.plan.mode != SIM_PLAIN || td_list_empty(&p->runs);
}

static bool is_stuck(const sim_process *p) {
    return p->dead || p->frozen || p->load_us == TD_NEVER;
}

static run *next_run(const sim_process *p) {
    run *next = NULL;
    TD_EACH(run, r, &p->runs, link) {
        if (!next || r->due_us < next->due_us) next = r;
    }
    return next;
}

static void work(void *process) {
    sim_process *p = process;
    td_channel *channel = &p->worker->channel;
    if (!is_stuck(p) && !p->loaded && world.now_us >= p->load_us) finish_loading(p);
    run *due = next_run(p);
    if (!is_stuck(p) && due && world.now_us >= due->due_us) advance(p, due);
    if (is_stuck(p)) return;
    if (!p->loaded) {
        td_timer_set(p->work, p->load_us);
        return;
    }
    td_str unread = td_buf_str(&channel->out);
    for (td_frame frame; can_take_more(p) && td_frame_take(&unread, &frame);)
        if (frame.type == TD_FRAME_BATCH) begin(p, &frame);
    if (channel->out.len) td_buf_consume(&channel->out, channel->out.len - unread.len);
    if (!channel->watch && can_take_more(p)) die(p);
    due = next_run(p);
    if (due) td_timer_set(p->work, due->due_us);
}

void stand_in_td_channel_drain(td_channel *c) {
    sim_process *p = peer_of(c);
    td_str rest = td_buf_str(&p->written);
    for (td_frame frame; c->watch && td_frame_take(&rest, &frame);) c->on_frame(c->data, &frame);
    p->written.len = 0;
    if (!p->dead || !c->watch) return;
    td_channel_close(c);
    c->on_end(c->data, 0);
}

static void deliver(void *process) {
    sim_process *p = process;
    if (!p->paused) td_channel_drain(&p->worker->channel);
}

static void report_exit(void *process) {
    td_child *child = &((sim_process *)process)->worker->child;
    child->pid = 0;
    child->exited(child->data, SIGSEGV);
}

bool stand_in_td_launch(td_worker *w, bool may_seed, td_error *err) {
    (void)may_seed;
    sim_pool *pool = sim_pool_of(w->model);
    require(!w->retiring && !w->model->held, "%s starts, and is not wanted", w->label);
    bool is_retry = pool->failed_worker_id == w->id && pool->failed_us > pool->scaled_us;
    require(!is_retry || world.now_us >= pool->failed_us + LEAST_RETRY_US,
            "%s starts again too soon after a failed load", w->label);
    if (any_below(500) < world.bad_loads) {
        note_failed_load(w);
        return td_fail(err, TD_INTERNAL, "no more processes");
    }
    td_log(TD_DEBUG, "* %s starts", w->label);
    sim_process *p = td_malloc(sizeof *p);
    *p = (sim_process){.worker = w,
                       .pool = pool,
                       .work = td_timer_new(&world.loop, work, p),
                       .delivery = td_timer_new(&world.loop, deliver, p),
                       .exit = td_timer_new(&world.loop, report_exit, p),
                       .load_us = world.now_us + 1 + any_below(one_in(4) ? 800 * TD_MS : TD_MS),
                       .leave_by_us = TD_NEVER};
    td_list_init(&p->runs);
    td_list_append(&world.processes, &p->link);
    td_timer_set(p->work, p->load_us);
    w->child.pid = 1;
    w->gate = &p->gate;
    w->channel.watch = (td_watch *)p; /* only ever compared with NULL */
    return true;
}

void stand_in_td_gate_unmap(td_gate *gate) {
    sim_process *p = TD_CONTAINER(gate, sim_process, gate);
    const td_worker *w = p->worker;
    require(p->dead && !w->channel.watch, "%s is let go while it runs", w->label);
    td_list_remove(&p->link);
    td_timer_free(p->work);
    td_timer_free(p->delivery);
    td_timer_free(p->exit);
    td_buf_fini(&p->written);
    free(p);
}

static bool has_awaited_work(const sim_process *p) {
    TD_EACH(run, r, &p->runs, link) {
        for (uint32_t i = 0; i < r->count; i++)
            if (sim_is_awaited(r->calls[i])) return true;
    }
    return false;
}

void stand_in_td_child_kill(const td_child *child) {
    if (!child->pid) return;
    const td_worker *w = TD_CONTAINER(child, td_worker, child);
    sim_process *p = process_of(w);
    bool is_late = world.now_us >= p->leave_by_us;
    require(p->is_faulty || p->dead || (w->retiring && (is_late || !has_awaited_work(p))),
            "%s is killed without cause", w->label);
    sim_tally[SEEN_DRAIN_CUT] += is_late && has_awaited_work(p);
    sim_tally[SEEN_SILENCE_ENDED] += !w->retiring && p->loaded && !p->dead;
    /* Its last answers are lost with it. */
    td_str rest = td_buf_str(&p->written);
    for (td_frame frame; td_frame_take(&rest, &frame);) {
        if (frame.type != TD_FRAME_RESULTS) continue;
        td_str results = {frame.payload.ptr + 8, frame.payload.len - 8};
        for (td_wire_result result; td_wire_take_result(&results, &result);) {
            uint32_t id = 0;
            memcpy(&id, result.body.ptr, sizeof id);
            sim_note_killed(id);
        }
    }
    die(p);
}

void stand_in_td_channel_flush_soon(td_channel *c) {
    require(c->watch, "a frame is written to a closed socket");
    soon(peer_of(c)->work);
}

void stand_in_td_channel_pause(td_channel *c, bool paused) {
    if (!c->watch) return;
    peer_of(c)->paused = paused;
    soon(peer_of(c)->delivery);
}

void stand_in_td_channel_close(td_channel *c) {
    if (!c->watch) return;
    c->watch = NULL;
    td_buf_fini(&c->out);
    soon(peer_of(c)->work);
}

static void thaw(sim_process *p) {
    p->frozen = false;
    soon(p->work);
}

void sim_disturb_a_process(void) {
    sim_process *p = NULL;
    unsigned count = 0;
    TD_EACH(sim_process, other, &world.processes, link) {
        if (!other->dead && one_in(++count)) p = other;
    }
    if (!p) return;
    turn_faulty(p);
    if (p->frozen) {
        td_log(TD_DEBUG, "* %s thaws", p->worker->label);
        thaw(p);
    } else if (one_in(2)) {
        td_log(TD_DEBUG, "* %s freezes", p->worker->label);
        p->frozen = true;
    } else {
        die(p);
    }
}

void sim_thaw_processes(void) {
    TD_EACH(sim_process, p, &world.processes, link) thaw(p);
}

void sim_processes_note_removal(const sim_pool *pool) {
    TD_EACH(sim_process, p, &world.processes, link) {
        if (p->pool == pool && p->leave_by_us != TD_NEVER)
            p->leave_by_us = TD_MIN(p->leave_by_us, pool->stop_by_us);
    }
}

void sim_processes_check(void) {
    TD_EACH(sim_process, p, &world.processes, link) {
        if (!p->worker->retiring) continue;
        if (p->leave_by_us == TD_NEVER)
            p->leave_by_us = p->pool->stopped ? TD_MAX(p->pool->stop_by_us, world.now_us)
                                              : world.now_us + world.plan.drain_s * TD_SECOND;
        uint64_t grace_us = p->worker->channel.watch ? 0 : EXIT_GRACE_US;
        require(p->dead || world.now_us <= p->leave_by_us + grace_us,
                "%s outlives its time to drain", p->worker->label);
    }
}

unsigned sim_count_serving(const sim_pool *pool) {
    unsigned count = 0;
    TD_EACH(sim_process, p, &world.processes, link) {
        const td_worker *w = p->worker;
        count += p->pool == pool && !p->dead && !w->retiring && w->state == TD_WORKER_READY;
    }
    return count;
}
