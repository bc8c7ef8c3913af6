/* From an HTTP call to its route: matching, admission, and waiting for start-up. */
#include "api/exchange.h"
#include "metrics/catalog.h"

static td_key_kind key_of(td_role role) {
    return role == TD_ROLE_INFERENCE ? TD_KEY_INFERENCE : TD_KEY_MANAGEMENT;
}

bool td_port_needs_key(const td_port *port, td_role role) {
    const td_settings *s = port->api->settings;
    if (role == TD_ROLE_METRICS || td_enabled(s, TD_S_DISABLE_TOKENS)) return false;
    return !port->loopback || !td_enabled(s, TD_S_TRUST_LOOPBACK) ||
           port->api->keys->keys[key_of(role)].supplied;
}

static bool is_allowed_origin(const td_settings *s, const char *origin) {
    const char *allowed = td_text(s, TD_S_CORS_ORIGIN), *after_scheme = strstr(origin, "://");
    return strcmp(allowed, "*") == 0 || (*allowed && strcmp(allowed, origin) == 0) ||
           (after_scheme && td_authority_is_loopback(td_str_of(after_scheme + 3)));
}

/* With no key to stop it, a web page could have the user's browser call us: directly, which Origin
 * shows, or through a name that it points at loopback, which Host shows. */
static bool check_browser(const td_exchange *x, td_error *err) {
    const char *host = td_http_header(x->call, "Host"), *origin = td_http_header(x->call, "Origin");
    bool host_ok = !host || td_authority_is_loopback(td_str_of(host));
    if (host_ok && (!origin || is_allowed_origin(x->api->settings, origin))) return true;
    return td_fail(err, TD_FORBIDDEN,
                   "This server answers only localhost, and the request's %s is '%.200s'. Behind a "
                   "proxy, set TORCHD_INFERENCE_KEY or pass --disable-token-auth",
                   host_ok ? "Origin" : "Host", host_ok ? origin : host);
}

static bool authorize(const td_exchange *x, td_error *err) {
    const td_settings *s = x->api->settings;
    td_role role = x->route->role;
    if (td_enabled(s, TD_S_DISABLE_TOKENS) || role == TD_ROLE_METRICS) return true;
    if (!td_port_needs_key(x->port, role)) return check_browser(x, err);
    bool renews = x->route->flags & TD_ROUTE_API_KEY;
    return td_keys_check(x->api->keys, renews ? TD_KEY_API : key_of(role),
                         td_http_header(x->call, "Authorization")) ||
           td_fail(err, TD_UNAUTHORIZED,
                   "Token %s failed. Token either incorrect, expired, or not provided correctly",
                   renews ? "Authentication" : "Authorization");
}

/* Returns false. */
static bool point_to_port(td_exchange *x, td_error *err) {
    static const char *const names[TD_ROLE_COUNT] = {"inference", "management", "metrics"};
    td_error ignored;
    const td_route *elsewhere =
        td_route_find(~0U, td_http_method(x->call), td_http_path(x->call), &x->params, &ignored);
    return elsewhere && td_fail(err, TD_NO_ROUTE, "%s It belongs to the %s port.", err->message,
                                names[elsewhere->role]);
}

static bool admit(td_exchange *x, td_error *err) {
    x->route = td_route_find(x->port->roles, td_http_method(x->call), td_http_path(x->call),
                             &x->params, err);
    if (!x->route) return err->code == TD_NO_ROUTE && point_to_port(x, err);
    x->authorized = authorize(x, err);
    if (!x->authorized && !(x->route->flags & TD_ROUTE_OPEN)) return false;
    if ((x->route->flags & TD_ROUTE_MODEL_API) &&
        !td_enabled(x->api->settings, TD_S_ENABLE_MODEL_API))
        return td_fail(err, TD_NOT_ALLOWED,
                       "Requested method is not allowed, please refer to API document. Start the "
                       "server with --enable-model-api to allow it.");
    return true;
}

/* A browser asks this by itself, with no key, and it must not reach a model. */
static bool is_preflight(const td_exchange *x) {
    return *td_text(x->api->settings, TD_S_CORS_ORIGIN) &&
           strcmp(td_http_method(x->call), "OPTIONS") == 0 &&
           td_http_header(x->call, "Access-Control-Request-Method");
}

static void *on_head(void *port, td_http_call *call) {
    td_exchange *x = td_arena_alloc(td_http_arena(call), sizeof *x);
    *x = (td_exchange){.port = port, .api = ((td_port *)port)->api, .call = call};
    td_random_uuid(x->id);
    if (td_enabled(x->api->settings, TD_S_ACCESS_LOG)) x->started_us = td_now_us();
    td_error err;
    if (td_http_lacks_tls(call)) {
        td_answer_status(x, 403, "This TorchServe instance only accepts HTTPS requests");
    } else if (is_preflight(x)) {
        td_answer_text(x, 200, "text/plain", TD_STR(""));
    } else if (!admit(x, &err)) {
        td_answer_error(x, &err);
    }
    return x;
}

/* Until the archives are open nobody knows their names, and "not found" would be a lie. */
static bool must_wait(const td_exchange *x) {
    const td_registry *r = x->api->registry;
    if (!r->opening_at_startup) return false;
    td_error unknown;
    return !td_registry_find(r, x->params.model, x->params.version, &unknown);
}

static void on_body(void *state) {
    td_exchange *x = state;
    const td_registry *registry = x->api->registry;
    bool probe = x->route->flags & TD_ROUTE_PROBE;
    if (!probe && registry->stopping) {
        td_error err;
        td_fail(&err, TD_UNAVAILABLE, "The server is stopping");
        td_answer_error(x, &err);
    } else if (!probe && must_wait(x)) {
        td_list_append(&x->api->parked, &x->parked);
    } else {
        x->route->run(x);
    }
}

void td_api_unpark(td_api *api) {
    TD_EACH(td_exchange, x, &api->parked, parked) {
        if (must_wait(x)) continue;
        td_list_remove(&x->parked);
        on_body(x);
    }
}

static void on_refused(void *state, const td_error *err) {
    td_answer_error(state, err);
}

static void on_left(void *state) {
    td_exchange *x = state;
    td_list_remove(&x->parked);
    if (x->on_left) x->on_left(x);
    td_exchange_record(x, TD_HTTP_CLIENT_LEFT);
}

static void on_drained(void *state) {
    td_exchange *x = state;
    x->on_drained(x);
}

static void hold_series(td_api *api, td_metrics *metrics) {
    static const char *const by_status[] = {"Requests2XX", "Requests4XX", "Requests5XX"};
    static const td_metric connections = {"torchd_connections", "Open HTTP connections", TD_GAUGE,
                                          NULL, 0};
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
    td_list_init(&api->parked);
    hold_series(api, registry->host->metrics);
    td_http_limits limits = {
        .max_head_bytes = td_number(s, TD_S_MAX_HEAD_SIZE),
        .max_body_bytes = td_number(s, TD_S_MAX_REQUEST_SIZE),
        .max_buffered_bytes = td_number(s, TD_S_MAX_BUFFERED_SIZE),
        .max_backlog_bytes = td_number(s, TD_S_MAX_RESPONSE_SIZE),
        .idle_timeout_s = (unsigned)td_number(s, TD_S_IDLE_TIMEOUT),
        .upload_timeout_s = (unsigned)td_number(s, TD_S_UPLOAD_TIMEOUT),
    };
    api->http = td_http_new(registry->host->loop, &limits,
                            &(td_http_handler){on_head, on_body, on_refused, on_left, on_drained});
    static const struct {
        td_setting setting;
        const char *header;
    } cors[] = {
        {TD_S_CORS_ORIGIN, "access-control-allow-origin"},
        {TD_S_CORS_METHODS, "access-control-allow-methods"},
        {TD_S_CORS_HEADERS, "access-control-allow-headers"},
    };
    for (size_t i = 0; i < TD_COUNT(cors); i++)
        if (*td_text(s, cors[i].setting))
            td_http_add_header(api->http, cors[i].header, td_text(s, cors[i].setting));
}

void td_api_fini(td_api *api) {
    td_http_free(api->http);
    for (size_t i = 0; i < TD_COUNT(api->by_status); i++) td_series_release(api->by_status[i]);
    td_series_release(api->connections);
    td_series_release(api->buffered);
    td_series_release(api->loop_busy);
    td_buf_fini(&api->log_text);
    td_buf_fini(&api->log_members);
}
