/* A model's workers following its load: more or fewer, or none while it is idle. */
#include "model/internal.h"

#define SAMPLE_US (100 * TD_MS)

static bool autoscales(const td_model *m) {
    return td_enabled(&m->settings, TD_S_AUTOSCALE) && m->max_workers > m->min_workers;
}

static uint64_t idle_limit_us(const td_model *m) {
    return td_number(&m->settings, TD_S_IDLE_UNLOAD) * TD_SECOND;
}

unsigned td_elastic_most_workers(const td_model *m) {
    return autoscales(m) ? m->max_workers : m->target_workers;
}

static bool all_ready(const td_model *m) {
    TD_EACH(td_worker, w, &m->workers, link) {
        if (!w->retiring && w->state != TD_WORKER_READY) return false;
    }
    return true;
}

/* Someone may be waiting for such a worker, and it has had no chance to be of use. */
static bool awaits_worker(const td_model *m) {
    TD_EACH(td_worker, w, &m->workers, link) {
        if (!w->retiring && !w->has_loaded && !w->load_failed) return true;
    }
    return false;
}

static unsigned count_on_gpu(const td_model *m, int gpu_id) {
    unsigned count = 0;
    TD_EACH(td_worker, w, &m->workers, link) count += !w->retiring && w->gpu_id == gpu_id;
    return count;
}

int td_elastic_assign_gpu(td_model *m) {
    int best = td_gpus_assign(&m->host->gpus, &m->gpus);
    if (!autoscales(m) || best == TD_NO_GPU) return best;
    /* Workers that come and go would, by turns alone, end up sharing one while another is free. */
    for (unsigned i = 0; i < m->gpus.usable; i++) {
        int next = td_gpus_assign(&m->host->gpus, &m->gpus);
        if (count_on_gpu(m, next) < count_on_gpu(m, best)) best = next;
    }
    return best;
}

static void apply(td_model *m, uint64_t now_us) {
    m->drain_until_us = now_us + td_model_drain_us(m);
    td_pool_reconcile(m);
    TD_EACH(td_worker, w, &m->workers, link) td_pool_pin(w);
    td_model_changed(m);
}

static void follow_load(td_model *m, uint64_t now_us) {
    const td_sched_policy *policy = &m->sched.policy;
    uint32_t largest_batch = TD_MIN(policy->batch_size, policy->queue_size);
    td_load_sample load = {
        .workers = m->target_workers,
        .least = m->min_workers,
        .most = m->max_workers,
        .requests = m->sched.outstanding,
        .per_worker = policy->lanes == TD_LANES_IN_TURN ? largest_batch : policy->places,
        .queue_is_full = m->sched.queued >= policy->queue_size,
        .is_starting = !all_ready(m),
        .keeps_state = m->sched.sequences.count,
        .down_after_us = td_number(&m->settings, TD_S_SCALE_DOWN_DELAY) * TD_SECOND,
    };
    unsigned wanted = td_scaler_advise(&m->elastic.scaler, &load, now_us);
    if (wanted == m->target_workers) return;
    td_log(TD_INFO, "%s goes from %u to %u workers, with %u requests in hand", m->package.name,
           m->target_workers, wanted, load.requests);
    m->target_workers = wanted;
    apply(m, now_us);
}

void td_elastic_tick(void *model) {
    td_model *m = model;
    uint64_t now_us = td_now_us(), limit_us = idle_limit_us(m);
    if (!m->target_workers || m->elastic.rest == TD_ASLEEP) return;
    bool serves = td_model_state_of(m) == TD_STATE_READY;
    bool awaits = awaits_worker(m);
    td_sequences_sweep(&m->sched.sequences, now_us);
    if (m->sched.outstanding || m->sched.sequences.count || !serves || awaits)
        m->elastic.used_us = now_us;
    if (limit_us && now_us - m->elastic.used_us >= limit_us) {
        td_log(TD_INFO, "%s is idle, and unloads until its next request", m->package.name);
        m->elastic = (td_elastic){.timer = m->elastic.timer, .rest = TD_ASLEEP};
        m->target_workers = TD_MAX(m->min_workers, 1U);
        apply(m, now_us);
        return;
    }
    if (awaits) m->elastic.scaler = (td_scaler){0};
    if (autoscales(m) && !m->held && !awaits) follow_load(m, now_us);
    td_timer_set(m->elastic.timer, now_us + SAMPLE_US);
}

void td_elastic_reset(td_model *m) {
    uint64_t now_us = td_now_us();
    /* It was ready while it slept, and must not leave its balancer for waking. */
    bool wakes = m->elastic.rest != TD_AWAKE && m->target_workers;
    m->elastic = (td_elastic){
        .timer = m->elastic.timer, .used_us = now_us, .rest = wakes ? TD_WAKING : TD_AWAKE};
    td_timer_set(m->elastic.timer, autoscales(m) || idle_limit_us(m) ? now_us : TD_NEVER);
}

void td_elastic_note_request(td_model *m) {
    if (!idle_limit_us(m)) return;
    uint64_t now_us = m->elastic.used_us = td_now_us();
    if (m->elastic.rest != TD_ASLEEP) return;
    td_log(TD_INFO, "%s loads again, for a request", m->package.name);
    td_elastic_reset(m);
    apply(m, now_us);
}
