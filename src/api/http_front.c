/* From an HTTP call to an exchange on its route. */
#include "api/http_exchange.h"
#include "api/platforms.h"

/* Returns false. */
static bool point_to_port(td_exchange *x, td_error *err) {
    td_error ignored;
    const td_route *elsewhere = td_route_find(~0U, x->method, x->path, &x->params, &ignored);
    return elsewhere && td_fail(err, TD_NO_ROUTE, "%s It belongs to the %s port.", err->message,
                                td_role_name(td_route_port(elsewhere)));
}

static bool admit(td_exchange *x, td_error *err) {
    x->route = td_route_find(x->port->roles, x->method, x->path, &x->params, err);
    const td_route *chosen =
        !x->route || x->route->flags & TD_ROUTE_YIELDS ? td_chosen_route_find(x) : NULL;
    if (chosen) {
        x->route = chosen;
        x->params = (td_path_params){0};
    }
    if (!x->route) return err->code == TD_NO_ROUTE && point_to_port(x, err);
    return td_exchange_admit(x, td_exchange_header(x, "Authorization"),
                             td_exchange_header(x, "Host"), err);
}

/* A browser asks this by itself, with no key, and it must not reach a model. */
static bool is_preflight(const td_exchange *x) {
    return *td_text(x->api->settings, TD_S_CORS_ORIGIN) && strcmp(x->method, "OPTIONS") == 0 &&
           td_exchange_header(x, "Access-Control-Request-Method").ptr;
}

static void *on_head(void *port, td_http_call *call) {
    td_http_exchange *http = td_arena_alloc(td_http_arena(call), sizeof *http);
    *http = (td_http_exchange){
        .exchange = {.outlet = &td_http_outlet,
                     .port = port,
                     .arena = td_http_arena(call),
                     .method = td_http_method(call),
                     .path = td_http_path(call),
                     .protocol = td_http_version(call),
                     .body = TD_STR("")},
        .call = call,
    };
    td_exchange *x = &http->exchange;
    x->headers.count = td_http_headers(call, &x->headers.items);
    x->query.count = td_http_query(call, &x->query.items);
    td_exchange_begin(x);
    td_error err;
    if (td_http_lacks_tls(call)) {
        td_answer_status(x, 403, "This TorchServe instance only accepts HTTPS requests");
    } else if (is_preflight(x)) {
        td_answer_text(x, 200, "text/plain", TD_STR(""));
    } else if (!admit(x, &err)) {
        td_answer_error(x, &err);
    } else if (x->route->flags & TD_ROUTE_OPEN) {
        td_http_ignore_body(call); /* or anyone could fill max_buffered_size */
    }
    return http;
}

static void on_body(void *state) {
    td_http_exchange *http = state;
    http->exchange.body = td_http_body(http->call);
    td_exchange_run(&http->exchange);
}

static void on_refused(void *state, const td_error *err) {
    td_answer_error(&((td_http_exchange *)state)->exchange, err);
}

static void on_left(void *state) {
    td_exchange *x = &((td_http_exchange *)state)->exchange;
    td_exchange_abandon(x);
    td_exchange_record(x, TD_HTTP_CLIENT_LEFT, TD_HTTP_CLIENT_LEFT);
}

static void on_drained(void *state) {
    td_exchange *x = &((td_http_exchange *)state)->exchange;
    x->on_drained(x);
}

td_http *td_http_front_new(td_api *api) {
    const td_settings *s = api->settings;
    td_http *http =
        td_http_new(api->registry->host->loop, &api->limits,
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
            td_http_add_header(http, cors[i].header, td_text(s, cors[i].setting));
    return http;
}
