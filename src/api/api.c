/* The fronts, and what they share. */
#include "api/grpc_front.h"
#include "api/http_exchange.h"
#include "metrics/catalog.h"

const char *td_role_name(td_role role) {
    static const char *const names[TD_ROLE_COUNT] = {"inference", "management", "metrics"};
    return names[role];
}

static void hold_series(td_api *api, td_metrics *metrics) {
    static const char *const by_status[] = {"Requests2XX", "Requests4XX", "Requests5XX"};
    static const td_metric connections = {"torchd_connections", "Open connections", TD_GAUGE, NULL,
                                          0};
    static const td_metric buffered = {"torchd_buffered_bytes", "Body bytes held for clients",
                                       TD_GAUGE, NULL, 0};
    static const td_metric loop_busy = {"torchd_loop_busy_seconds_total",
                                        "The event loop's time at work; a rate near 1 is its limit",
                                        TD_COUNTER, NULL, 0};
    for (size_t i = 0; i < TD_COUNT(by_status); i++)
        api->by_status[i] = td_catalog_hold_builtin(metrics, by_status[i], "Host", NULL);
    api->connections = td_series_hold(metrics, &connections, NULL, 0);
    api->buffered = td_series_hold(metrics, &buffered, NULL, 0);
    api->loop_busy = td_series_hold(metrics, &loop_busy, NULL, 0);
}

void td_api_init(td_api *api, td_registry *registry, td_keys *keys) {
    const td_settings *s = registry->host->settings;
    *api = (td_api){.registry = registry, .settings = s, .keys = keys};
    api->started_us = td_now_us();
    api->started_wall_us = td_wall_us();
    td_list_init(&api->parked);
    td_list_init(&api->inflations);
    td_list_init(&api->surveys.served);
    td_list_init(&api->surveys.waiting);
    hold_series(api, registry->host->metrics);
    api->budget.max_bytes = td_number(s, TD_S_MAX_BUFFERED_SIZE);
    api->limits = (td_net_limits){
        .max_head_bytes = td_number(s, TD_S_MAX_HEAD_SIZE),
        .max_body_bytes = td_number(s, TD_S_MAX_REQUEST_SIZE),
        .budget = &api->budget,
        .max_backlog_bytes = td_number(s, TD_S_MAX_RESPONSE_SIZE),
        .idle_timeout_s = (unsigned)td_number(s, TD_S_IDLE_TIMEOUT),
        .upload_timeout_s = (unsigned)td_number(s, TD_S_UPLOAD_TIMEOUT),
    };
    api->http = td_http_front_new(api);
    td_grpc_front_init(api);
}

void td_api_shed(td_api *api) {
    td_http_shed(api->http);
    td_grpc_shed(api->grpc.server);
}

void td_api_drain(td_api *api, td_task *idle) {
    td_http_drain(api->http, idle);
    td_grpc_front_drain(api, idle);
}

bool td_api_is_idle(const td_api *api) {
    return td_http_call_count(api->http) == 0 && td_grpc_connection_count(api->grpc.server) == 0;
}

size_t td_api_connection_count(const td_api *api) {
    return td_http_connection_count(api->http) + td_grpc_connection_count(api->grpc.server);
}

void td_api_fini(td_api *api) {
    td_http_free(api->http);
    td_grpc_front_fini(api);
    for (size_t i = 0; i < TD_COUNT(api->by_status); i++) td_series_release(api->by_status[i]);
    td_series_release(api->connections);
    td_series_release(api->buffered);
    td_series_release(api->loop_busy);
    td_buf_fini(&api->log_text);
    td_buf_fini(&api->log_members);
}
