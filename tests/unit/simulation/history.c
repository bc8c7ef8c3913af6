/* One history: random settings, a storm of random events, and then a calm, in which the model must
 * recover, follow its load, sleep, wake and go. */
#include "world.h"

enum { EVENTS = 500, MOST_WORKERS = 4 };
#define LONGEST_BACKOFF_US (30 * TD_SECOND)

sim_world world;

static void draw_plan(sim_plan *plan) {
    /* One by one, since an initializer's order of evaluation is the compiler's choice. */
    plan->mode = one_in(2) ? SIM_PLAIN : (sim_mode)any_below(3);
    plan->sequences = one_in(8);
    plan->tickets = one_in(10);
    plan->adaptive = one_in(2);
    plan->autoscale = !one_in(3);
    plan->streams = one_in(3);
    plan->queue_size = 1 + any_below(30);
    plan->batch_size = 1 + any_below(4);
    plan->delay_ms = any_below(one_in(4) ? 100 : 3);
    plan->client_timeout_ms = one_in(3) ? 1 + any_below(2000) : 0;
    plan->queue_timeout_s = 1 + any_below(3);
    plan->response_timeout_s = 1 + any_below(2);
    plan->startup_timeout_s = 1 + any_below(2);
    plan->retry_window_s = one_in(2) ? any_below(4) : 100000;
    plan->drain_s = 1 + any_below(2);
    plan->idle_s = one_in(2) ? 1 + any_below(2) : 0;
    plan->down_after_s = 1 + any_below(2);
}

static void tell_plan(const sim_plan *p) {
    td_log(TD_DEBUG, "* mode %d, sequences %d, tickets %d, adaptive %d, autoscale %d, streams %d",
           p->mode, p->sequences, p->tickets, p->adaptive, p->autoscale, p->streams);
    td_log(TD_DEBUG, "* queue %u, batch %u, delay %u ms, client timeout %u ms",
           (unsigned)p->queue_size, (unsigned)p->batch_size, (unsigned)p->delay_ms,
           (unsigned)p->client_timeout_ms);
}

static void change_weather(void) {
    static const uint64_t services_us[] = {100, 600, 15 * TD_MS, 250 * TD_MS};
    world.service_us = services_us[any_below(TD_COUNT(services_us))];
    world.bad_loads = one_in(3) ? 25 * (unsigned)any_below(5) : 0;
    world.fatal_batches = one_in(2) ? (unsigned)any_below(40) : 0;
}

static sim_pool *new_pool(void) {
    unsigned least = 1 + (unsigned)any_below(MOST_WORKERS - 1);
    return sim_pool_new(least, least + (unsigned)any_below(MOST_WORKERS - least + 1));
}

static void scale(void) {
    unsigned least = (unsigned)any_below(MOST_WORKERS);
    sim_pool_scale(world.serving, least,
                   least + (one_in(2) ? (unsigned)any_below(MOST_WORKERS - least + 1) : 0));
}

static void replace(void) {
    if (!world.standby) world.standby = new_pool();
    sim_pool_release(world.standby);
}

static void register_anew(void) {
    sim_pool_remove(world.serving, one_in(3) ? 0 : world.plan.drain_s * TD_SECOND);
    world.serving = new_pool();
}

static void release(void) {
    sim_pool_release(world.serving);
}

static void burst(void) {
    for (uint64_t left = any_below(20); left; left--) sim_call();
}

static void lull(void) {
    sim_run_for(any_below(4 * TD_SECOND));
}

static void happen(void) {
    static const struct {
        unsigned weight; /* of 1,000; the rest are single calls */
        void (*act)(void);
    } events[] = {
        {80, sim_hang_up},  {40, burst},   {20, sim_disturb_a_process}, {20, scale}, {5, replace},
        {3, register_anew}, {60, release}, {15, change_weather},        {12, lull},
    };
    uint64_t luck = any_below(1000);
    for (size_t i = 0; i < TD_COUNT(events); luck -= events[i++].weight) {
        if (luck >= events[i].weight) continue;
        events[i].act();
        return;
    }
    sim_call();
}

static void storm(void) {
    change_weather();
    world.serving = new_pool();
    for (unsigned i = 0; i < EVENTS; i++) {
        happen();
        /* Otherwise the next event comes in the same turn of the loop. */
        if (!one_in(4)) sim_run_for(any_below(one_in(10) ? 50 * TD_MS : world.service_us / 2));
    }
}

static void recover(void) {
    td_log(TD_DEBUG, "* the calm begins");
    world.bad_loads = world.fatal_batches = 0;
    world.service_us = TD_MS;
    sim_thaw_processes();
    release();
    sim_run_for(LONGEST_BACKOFF_US + 10 * TD_SECOND);
    sim_pool *pool = world.serving;
    require(!pool->in_hand && !world.standby, "the storm's work never ends");
    TD_EACH(td_worker, w, &pool->model->workers, link) {
        bool given_up = w->state == TD_WORKER_GIVEN_UP;
        sim_tally[SEEN_GIVEN_UP] += given_up;
        require(w->state == TD_WORKER_READY || given_up, "%s is still %s", w->label,
                td_worker_status(w));
    }
    /* A worker that hung with no caller left is found only by the next request, so all are new. */
    sim_pool_scale(pool, 0, 0);
    sim_run_for(5 * TD_SECOND);
    sim_pool_scale(pool, 1, MOST_WORKERS - 1);
    sim_run_for(900 * TD_MS);
    require(sim_count_serving(pool) == 1, "scaling does not bring a worker back");
}

static void follow_load(sim_pool *pool) {
    const sim_plan *plan = &world.plan;
    if (plan->tickets || plan->sequences) return;
    world.service_us = 250 * TD_MS;
    world.pressing = true;
    sim_run_for(4 * TD_SECOND);
    world.pressing = false;
    world.service_us = TD_MS;
    unsigned staying = sim_count_staying(pool);
    require(staying == (plan->autoscale ? pool->most : 1), "%u workers under load", staying);
    sim_tally[SEEN_GROWTH] += staying - 1;

    /* A trickle, which keeps it awake. */
    for (uint64_t i = 0; i < 2 * (3 + (staying + 1) * plan->down_after_s); i++) {
        sim_run_for(500 * TD_MS);
        sim_call_patiently();
    }
    require(sim_count_staying(pool) == 1, "%u workers for a trickle", sim_count_staying(pool));
    sim_tally[SEEN_SHRINKING] += staying - 1;
}

static void sleep_and_wake(sim_pool *pool) {
    const sim_plan *plan = &world.plan;
    sim_run_for((plan->idle_s + 1) * TD_SECOND);
    require(td_list_empty(&world.processes) == (plan->idle_s > 0),
            "an idle model does not keep to idle_unload");
    sim_tally[SEEN_SLEEP] += plan->idle_s > 0;
    uint32_t id = sim_call_patiently();
    sim_run_for(950 * TD_MS);
    require(sim_count_serving(pool) == 1, "a request does not wake its model");
    require(sim_was_answered(id) || plan->client_timeout_ms || (plan->tickets && plan->idle_s),
            "a model that is well does not answer");
}

void sim_live(uint64_t seed, bool tracing) {
    world = (sim_world){.random = seed, .now_us = TD_SECOND, .tracing = tracing};
    td_list_init(&world.loop.tasks);
    td_list_init(&world.timers);
    td_list_init(&world.processes);
    td_list_init(&world.pools);
    world.host = (td_host){.loop = &world.loop, .metrics = td_metrics_new(), .next_worker_id = 1};
    draw_plan(&world.plan);
    tell_plan(&world.plan);

    storm();
    recover();
    follow_load(world.serving);
    sleep_and_wake(world.serving);
    sim_pool_remove(world.serving, 0);
    sim_run_for(TD_SECOND);

    require(td_list_empty(&world.pools), "a removed model never goes");
    require(td_list_empty(&world.processes), "a process outlives its model");
    require(td_list_empty(&world.timers), "a timer outlives its model");
    sim_callers_fini();
    td_metrics_free(world.host.metrics);
}
