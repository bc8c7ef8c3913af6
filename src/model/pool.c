/* A model's workers, taken together: how many there should be, and what state they add up to. */
#include "base/cpus.h"
#include "model/internal.h"

static unsigned count_staying(const td_model *m) {
    unsigned count = 0;
    TD_EACH(td_worker, w, &m->workers, link) count += !w->retiring;
    return count;
}

bool td_pool_has_hope(const td_model *m) {
    if (m->held || m->elastic.rest == TD_ASLEEP) return m->target_workers > 0;
    TD_EACH(td_worker, w, &m->workers, link) {
        if (!w->retiring && !w->load_failed && w->state != TD_WORKER_GIVEN_UP) return true;
    }
    return false;
}

static int usefulness(const td_worker *w) {
    if (w->state != TD_WORKER_READY) return 0;
    return 1 + td_lane_has_work(&w->lane) + 2 * (int)w->lane.sequence_count;
}

static bool is_taken(const td_model *m, unsigned place) {
    TD_EACH(td_worker, w, &m->workers, link) {
        if (!w->retiring && w->place == place) return true;
    }
    return false;
}

unsigned td_pool_free_place(const td_model *m) {
    unsigned place = 0;
    while (is_taken(m, place)) place++;
    return place;
}

void td_pool_pin(const td_worker *w) {
    const td_model *m = w->model;
    if (!td_enabled(&m->settings, TD_S_PIN_WORKERS) || !w->child.pid || w->retiring) return;
    unsigned before = 0;
    TD_EACH(td_worker, other, &m->workers, link) {
        before += !other->retiring && other->place < w->place;
    }
    td_cpus_pin(w->child.pid, before, TD_MAX(m->target_workers, before + 1));
}

/* Among equals, the newest. */
static td_worker *least_useful(const td_model *m) {
    td_worker *choice = NULL;
    TD_EACH(td_worker, w, &m->workers, link) {
        if (!w->retiring && (!choice || usefulness(w) <= usefulness(choice))) choice = w;
    }
    return choice;
}

static void refuse_queued(td_model *m) {
    td_error err;
    if (m->target_workers == 0 && m->failure.code == TD_OK) {
        td_fail(&err, TD_UNAVAILABLE,
                "Model \"%s\" was being stopped, and did not reach this request in time",
                m->package.name);
    } else {
        td_model_check_ready(m, &err);
    }
    for (td_job *job; (job = td_sched_first_queued(&m->sched));)
        td_dispatch_fail(td_request_of(job), &err);
}

void td_pool_reconcile(td_model *m) {
    unsigned staying = count_staying(m), wanted = m->target_workers;
    /* The last workers stay for as long as there is accepted work, within the limit. */
    bool draining = wanted == 0 && m->sched.outstanding && td_now_us() < m->drain_until_us;
    if (draining) wanted = staying;
    if (m->elastic.rest == TD_ASLEEP) wanted = 0;
    m->sched.hurry = m->target_workers == 0;
    td_timer_set(m->drain_timer, draining ? m->drain_until_us : TD_NEVER);

    for (; !m->held && staying < wanted; staying++) td_worker_add(m);
    for (; staying > wanted; staying--) td_worker_retire(least_useful(m), m->drain_until_us);
    if (m->sched.queued && !td_pool_has_hope(m)) refuse_queued(m);
    /* An earlier scale-down gave its workers more time than a removal may have. */
    TD_EACH(td_worker, w, &m->workers, link) {
        if (m->removed && w->retiring) td_worker_retire(w, m->drain_until_us);
    }
}

void td_model_scale(td_model *m, unsigned min_workers, unsigned max_workers, uint64_t drain_us) {
    /* With too few GPUs for even one worker, that one fails to start, and says why. */
    unsigned most = TD_MAX(td_gpus_most_workers(&m->gpus), 1U);
    if (min_workers > most)
        td_log(TD_WARN, "%s gets %u worker%s, not %u: each needs %u of its %u GPUs",
               m->package.name, most, most == 1 ? "" : "s", min_workers, m->gpus.per_worker,
               m->gpus.usable);
    m->min_workers = min_workers = TD_MIN(min_workers, most);
    m->max_workers = max_workers = TD_MIN(max_workers, most);
    /* As in TorchServe: up to the least, or down to the most. */
    m->target_workers = TD_MAX(min_workers, TD_MIN(m->target_workers, max_workers));
    m->drain_until_us = td_now_us() + drain_us;
    td_elastic_reset(m);
    m->templates.unfit = false; /* the cause may have been mended, or have passed */
    TD_EACH(td_worker, w, &m->workers, link) {
        if (m->target_workers && !w->retiring) td_worker_retry(w);
    }
    td_pool_reconcile(m);
    TD_EACH(td_worker, w, &m->workers, link) td_pool_pin(w);
    td_understudy_retry(m);
    td_model_changed(m);
}

td_model_state td_model_state_of(const td_model *m) {
    if (m->gone) return TD_STATE_GONE;
    if (m->target_workers == 0) return TD_STATE_STOPPED;
    TD_EACH(td_worker, w, &m->workers, link) {
        if (w->state == TD_WORKER_READY && w->lane.accepting) return TD_STATE_READY;
    }
    if (!td_pool_has_hope(m)) return TD_STATE_FAILED;
    return m->elastic.rest == TD_AWAKE ? TD_STATE_LOADING : TD_STATE_IDLE;
}

const char *td_model_state_name(td_model_state state) {
    static const char *const names[] = {"LOADING", "READY", "FAILED", "STOPPED", "IDLE", "GONE"};
    return names[state];
}

bool td_model_check_ready(const td_model *m, td_error *err) {
    const char *name = m->package.name;
    switch (td_model_state_of(m)) {
    case TD_STATE_READY:
    case TD_STATE_IDLE:
        return true;
    case TD_STATE_LOADING:
        if (m->failure.code != TD_OK)
            return td_fail(err, TD_UNAVAILABLE, "Model \"%s\" is restarting after: %s", name,
                           m->failure.message);
        return td_fail(err, TD_UNAVAILABLE, "Model \"%s\" is loading", name);
    case TD_STATE_FAILED:
        return td_fail(err, TD_UNAVAILABLE, "Model \"%s\" has failed: %s", name,
                       m->failure.message);
    default:
        return td_fail(err, TD_UNAVAILABLE,
                       "Model \"%s\" has no worker to serve inference request. Please use scale "
                       "workers API to add workers.",
                       name);
    }
}

td_scaling td_model_scaling(const td_model *m, td_error *err) {
    const td_package *p = &m->package;
    if (m->removed) {
        td_fail(err, TD_WITHDRAWN, "Model \"%s\" was removed before its workers had started",
                p->name);
        return TD_SCALING_FAILED;
    }
    bool settled = count_staying(m) == m->target_workers;
    TD_EACH(td_worker, w, &m->workers, link) {
        if (!w->retiring && !w->has_loaded && (w->load_failed || w->state == TD_WORKER_GIVEN_UP)) {
            *err = m->failure;
            td_error_prefix(err, "Failed to start workers for model %s version: %s. ", p->name,
                            p->version);
            return TD_SCALING_FAILED;
        }
        settled &= w->has_loaded && !w->retiring;
    }
    return settled ? TD_SCALED : TD_SCALING;
}
