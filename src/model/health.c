/* What the registry's models add up to, for probes and gauges. */
#include "base/json.h"
#include "model/failures.h"
#include "model/worker.h"

bool td_registry_is_healthy(const td_registry *r) {
    TD_EACH(td_model, m, &r->models, link) {
        unsigned left = 0;
        TD_EACH(td_worker, w, &m->workers, link) left += w->state != TD_WORKER_GIVEN_UP;
        bool is_due = !m->held && m->elastic.rest != TD_ASLEEP;
        if (m->is_default && is_due && left < m->min_workers) return false;
    }
    return true;
}

json_t *td_registry_not_ready(const td_registry *r) {
    json_t *reasons = json_array();
    td_error err;
    if (r->leaving || r->stopping)
        json_array_append_new(reasons, json_string("The server is stopping"));
    if (r->opening_at_startup)
        json_array_append_new(reasons, json_string("The start-up models are being opened"));
    td_failures_add_reasons(r, reasons);
    const char *workflow = NULL;
    json_t *reason = NULL;
    json_object_foreach(r->failed_workflows, workflow, reason) json_array_append(reasons, reason);
    TD_EACH(td_model, m, &r->models, link) {
        /* A registration that only waits or installs must not take a replica out of its balancer.
         */
        if (m->held && !m->at_startup && !td_registry_origin(m)->rank) continue;
        /* Nor must loading a further version. */
        td_model_state state = td_model_state_of(m);
        bool counts = state == TD_STATE_FAILED ||
                      (state == TD_STATE_LOADING && (m->is_default || m->at_startup));
        if (counts && !td_model_check_ready(m, &err))
            json_array_append_new(reasons, td_json_text(err.message));
    }
    return reasons;
}

void td_registry_sample(const td_registry *r) {
    TD_EACH(td_model, m, &r->models, link) {
        unsigned ready = 0;
        TD_EACH(td_worker, w, &m->workers, link) {
            ready += w->state == TD_WORKER_READY && w->lane.accepting;
        }
        td_series_record(m->meters.series[TD_METER_WORKERS_READY], ready);
        td_series_record(m->meters.series[TD_METER_QUEUE_DEPTH], m->sched.queued);
        td_token_meters_sample(m);
    }
}
