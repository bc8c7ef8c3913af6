#include "api/platforms.h"

#include "api/exchange.h"

const td_chosen_route td_chosen_routes[TD_CHOSEN_ROUTE_COUNT] = {
    {TD_S_PREDICT_ROUTE,
     {TD_ROLE_INFERENCE, "POST", "predict_route", td_route_predict_unnamed, 0,
      "Predict with the only start-up model"}},
    {TD_S_HEALTH_ROUTE,
     {TD_ROLE_INFERENCE, "GET", "health_route", td_route_ready, TD_ROUTE_OPEN | TD_ROUTE_PROBE,
      "Whether every model can serve"}},
};

const td_route *td_chosen_route_find(const td_exchange *x) {
    if (!(x->port->roles & 1U << TD_ROLE_INFERENCE)) return NULL;
    for (size_t i = 0; i < TD_CHOSEN_ROUTE_COUNT; i++) {
        const td_route *route = &td_chosen_routes[i].route;
        const char *path = td_text(x->api->settings, td_chosen_routes[i].path);
        if (*path && td_route_takes_method(route, x->method) &&
            td_str_eq(td_path_trim(path), td_path_trim(x->path)))
            return route;
    }
    return NULL;
}

void td_route_alive(td_exchange *x) {
    td_answer_json(x, 200, json_pack("{ss}", "status", "alive"));
}

static uint64_t count_startup_workers(const td_registry *r) {
    uint64_t count = 0;
    TD_EACH(td_model, m, &r->models, link) {
        if (m->at_startup && m->is_default) count += m->min_workers;
    }
    return count;
}

/* SageMaker refuses a job whose requests could together pass MAX_MB, and takes a payload of 0 for
 * no limit at all. */
void td_route_execution_parameters(td_exchange *x) {
    enum { MAX_MB = 100 };
    const td_settings *s = x->api->settings;
    uint64_t at_once = td_number(s, TD_S_CONCURRENT_TRANSFORMS);
    if (!at_once) at_once = count_startup_workers(x->api->registry);
    at_once = TD_MIN(TD_MAX(at_once, 1U), MAX_MB);
    uint64_t payload_mb = TD_MAX(td_number(s, TD_S_MAX_REQUEST_SIZE) >> 20, 1U);
    td_answer_json(x, 200,
                   json_pack("{si ss si}", "MaxConcurrentTransforms", (int)at_once, "BatchStrategy",
                             "MULTI_RECORD", "MaxPayloadInMB",
                             (int)TD_MIN(payload_mb, MAX_MB / at_once)));
}
