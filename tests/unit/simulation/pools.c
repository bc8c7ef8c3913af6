/* Models, as the registry makes, scales, replaces and removes them; and the bounds on their workers
 * and queues, which must hold whenever the loop is about to wait. */
#include <inttypes.h>

#include "world.h"

static void set(td_settings *settings, td_setting id, const char *text) {
    td_error err;
    require(td_settings_set(settings, id, td_str_of(text), TD_FROM_API, &err), "%s: %s",
            td_setting_rows[id].key, err.message);
}

static void fill_settings(td_settings *settings, const sim_plan *plan) {
    const struct {
        td_setting id;
        uint64_t value;
    } numbers[] =
        {
            {TD_S_QUEUE_SIZE, plan->queue_size},
            {TD_S_BATCH_SIZE, plan->batch_size},
            {TD_S_ASYNC_LIMIT, 2 * plan->batch_size},
            {TD_S_MAX_BATCH_DELAY, plan->delay_ms},
            {TD_S_CLIENT_TIMEOUT, plan->client_timeout_ms},
            {TD_S_QUEUE_TIMEOUT, plan->queue_timeout_s},
            {TD_S_RESPONSE_TIMEOUT, plan->response_timeout_s},
            {TD_S_STARTUP_TIMEOUT, plan->startup_timeout_s},
            {TD_S_RETRY_WINDOW, plan->retry_window_s},
            {TD_S_DRAIN_TIMEOUT, plan->drain_s},
            {TD_S_IDLE_UNLOAD, plan->idle_s},
            {TD_S_SCALE_DOWN_DELAY, plan->down_after_s},
            {TD_S_SEQUENCE_COUNT, 4},
            {TD_S_SEQUENCE_QUEUE, 3},
            {TD_S_SEQUENCE_IDLE, 300},
        },
      switches[] = {
          {TD_S_CONTINUOUS, plan->mode == SIM_STEPS}, {TD_S_ASYNC, plan->mode == SIM_ASYNC},
          {TD_S_SEQUENCES, plan->sequences},          {TD_S_JOB_TICKETS, plan->tickets},
          {TD_S_ADAPTIVE_BATCHING, plan->adaptive},   {TD_S_AUTOSCALE, plan->autoscale},
      };
    td_settings_init(settings, TD_DOOR_SERVE);
    for (size_t i = 0; i < TD_COUNT(numbers); i++) {
        char *text = td_format("%" PRIu64, numbers[i].value);
        set(settings, numbers[i].id, text);
        free(text);
    }
    for (size_t i = 0; i < TD_COUNT(switches); i++)
        set(settings, switches[i].id, switches[i].value ? "true" : "false");
}

/* As `td_registry_promote`. */
static void promote(sim_pool *pool) {
    sim_pool *old = world.serving;
    td_log(TD_DEBUG, "* the replacement takes over");
    world.serving = pool;
    world.standby = NULL;
    if (td_model_state_of(old->model) != TD_STATE_READY) {
        sim_note_hand_over(old, pool);
        td_model_hand_over(old->model, pool->model);
    }
    sim_pool_remove(old, world.plan.drain_s * TD_SECOND);
}

static void on_changed(td_watcher *watcher, td_model *m) {
    sim_pool *pool = TD_CONTAINER(watcher, sim_pool, watcher);
    if (m->gone) {
        require(pool->removed && !pool->in_hand, "a model goes with %u requests", pool->in_hand);
        td_list_remove(&pool->link);
        free(pool);
        return;
    }
    if (pool != world.standby || m->held) return;
    td_error err;
    td_scaling scaling = td_model_scaling(m, &err);
    if (scaling == TD_SCALED) promote(pool);
    if (scaling != TD_SCALING_FAILED) return;
    world.standby = NULL;
    sim_pool_remove(pool, 0);
}

sim_pool *sim_pool_new(unsigned least, unsigned most) {
    td_package package = {.name = "m", .version = "1", .handler = "handler.py"};
    td_settings settings;
    fill_settings(&settings, &world.plan);
    sim_pool *pool = td_malloc(sizeof *pool);
    *pool = (sim_pool){.watcher.changed = on_changed,
                       .model = td_model_new(&world.host, &package, &settings, "m.mar"),
                       .stopped = true};
    pool->model->held = true;
    td_list_append(&world.pools, &pool->link);
    td_model_watch(pool->model, &pool->watcher);
    sim_pool_scale(pool, least, most);
    return pool;
}

void sim_pool_release(sim_pool *pool) {
    if (!pool || !pool->model->held) return;
    td_log(TD_DEBUG, "* a model's turn to load has come");
    /* Its queue has been refused if it is stopped, so there is nothing to drain. */
    pool->model->held = false;
    sim_pool_scale(pool, pool->least, pool->most);
}

void sim_pool_scale(sim_pool *pool, unsigned least, unsigned most) {
    td_log(TD_DEBUG, "* scale to between %u and %u", least, most);
    uint64_t drain_us = world.plan.drain_s * TD_SECOND;
    pool->stopped = !least && (!most || pool->stopped);
    pool->least = least;
    pool->most = most;
    pool->scaled_us = world.now_us;
    pool->stop_by_us = world.now_us + drain_us;
    td_model_scale(pool->model, least, most, drain_us);
}

void sim_pool_remove(sim_pool *pool, uint64_t drain_us) {
    td_log(TD_DEBUG, "* remove, within %" PRIu64 " us", drain_us);
    pool->stopped = pool->removed = true;
    pool->least = pool->most = 0;
    pool->stop_by_us = world.now_us + drain_us;
    sim_processes_note_removal(pool);
    td_model_remove(pool->model, drain_us);
}

sim_pool *sim_pool_of(const td_model *model) {
    TD_EACH(sim_pool, pool, &world.pools, link) {
        if (pool->model == model) return pool;
    }
    sim_fail("a model that is gone is still at work");
}

unsigned sim_count_staying(const sim_pool *pool) {
    unsigned count = 0;
    TD_EACH(td_worker, w, &pool->model->workers, link) count += !w->retiring;
    return count;
}

static bool may_sleep(const sim_pool *pool) {
    uint64_t used_us = TD_MAX(pool->asked_us, pool->scaled_us);
    return world.plan.idle_s && !pool->in_hand &&
           world.now_us >= used_us + world.plan.idle_s * TD_SECOND;
}

static void check_workers(const sim_pool *pool) {
    TD_EACH(td_worker, w, &pool->model->workers, link) {
        require(w->state != TD_WORKER_GIVEN_UP ||
                    world.now_us >= world.plan.retry_window_s * TD_SECOND,
                "%s is given up too soon", w->label);
    }
    unsigned staying = sim_count_staying(pool);
    if (pool->stopped) {
        require(!staying || (pool->in_hand && world.now_us <= pool->stop_by_us),
                "a stopped model keeps %u workers", staying);
        require(!pool->in_hand || world.now_us <= pool->stop_by_us + world.plan.drain_s * TD_SECOND,
                "a stopped model keeps %u requests", pool->in_hand);
        return;
    }
    if (!staying && (pool->model->held || may_sleep(pool))) return;
    require(staying >= TD_MAX(pool->least, 1U) && staying <= pool->most,
            "%u workers, for limits of %u and %u", staying, pool->least, pool->most);
}

static void check_queue(const sim_pool *pool) {
    const td_sched *sched = &pool->model->sched;
    require(sched->outstanding == pool->in_hand, "the model counts %u requests, its callers %u",
            sched->outstanding, pool->in_hand);
    uint64_t longest_us = 0;
    TD_EACH(td_job, job, &sched->queue, link) longest_us = TD_MAX(longest_us, sim_waited_us(job));
    require(longest_us <= world.plan.queue_timeout_s * TD_SECOND, "a request waits for too long");
    if (world.plan.sequences || longest_us <= world.plan.delay_ms * TD_MS) return;
    TD_EACH(td_lane, lane, &sched->lanes, link) {
        require(!lane->accepting || lane->batch_count, "a request waits, and a worker is free");
    }
}

void sim_pools_check(void) {
    TD_EACH(sim_pool, pool, &world.pools, link) {
        check_workers(pool);
        check_queue(pool);
    }
}
