/* The routes that machines poll. Probes need no key, so they give reasons only to those with one.
 */
#include "api/exchange.h"

void td_route_ping(td_exchange *x) {
    bool healthy = td_registry_is_healthy(x->api->registry);
    td_answer_status(x, healthy ? 200 : 500, "%s", healthy ? "Healthy" : "Unhealthy");
}

void td_route_live(td_exchange *x) {
    td_answer_json(x, 200, json_pack("{sb}", "live", true));
}

void td_route_ready(td_exchange *x) {
    json_t *reasons = td_registry_not_ready(x->api->registry);
    bool ready = json_array_size(reasons) == 0;
    td_answer_json(
        x, ready ? 200 : 503,
        json_pack("{sb sO*}", "ready", ready, "reasons", !ready && x->authorized ? reasons : NULL));
    json_decref(reasons);
}

void td_route_model_ready(td_exchange *x) {
    const td_registry *r = x->api->registry;
    td_error err;
    const td_model *m = td_registry_find(r, x->params.model, x->params.version, &err);
    bool ready = m && td_model_check_ready(m, &err);
    bool unknown = !m && !r->opening_at_startup && !r->stopping;
    json_t *doc = json_pack("{so sb}", "name", td_json_str(x->params.model), "ready", ready);
    if (!ready && x->authorized && (m || unknown))
        json_object_set_new(doc, "error", td_json_text(err.message));
    if (x->authorized && td_str_starts_i(td_str_of(x->route->path), "/v1/"))
        td_openai_describe(doc, m);
    td_answer_json(x, ready ? 200 : unknown ? 404 : 503, doc);
}

/* TorchServe's clients read `ready`, and take any other status than 200 for a missing model. */
void td_route_v1_status(td_exchange *x) {
    const td_model *m = td_exchange_model(x);
    if (!m) return;
    td_error ignored;
    json_t *doc = json_pack("{so sb}", "name", td_json_text(m->package.name), "ready",
                            td_model_check_ready(m, &ignored));
    td_openai_describe(doc, m);
    td_answer_json(x, 200, doc);
}

void td_route_metrics(td_exchange *x) {
    td_api *api = x->api;
    td_host *host = api->registry->host;
    td_registry_sample(api->registry);
    td_series_record(api->connections, (double)td_api_connection_count(api));
    td_series_record(api->buffered, (double)api->budget.used_bytes);
    uint64_t busy_us = TD_MAX(td_loop_busy_us(host->loop), api->loop_busy_us);
    td_series_record(api->loop_busy, (double)(busy_us - api->loop_busy_us) / 1e6);
    api->loop_busy_us = busy_us;

    const td_pair *query = x->query.items;
    size_t query_count = x->query.count, count = 0;
    td_str *only = td_arena_alloc(x->arena, query_count * sizeof *only);
    for (size_t i = 0; i < query_count; i++)
        if (td_str_is(query[i].name, "name[]")) only[count++] = query[i].value;

    td_buf text = {0};
    td_metrics_write(host->metrics, only, count, &text);
    td_answer_text(x, 200, "text/plain; version=0.0.4; charset=utf-8", td_buf_str(&text));
    td_buf_fini(&text);
}
