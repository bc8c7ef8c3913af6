/* Whether an exchange may use its route, and when. */
#include "api/console.h"
#include "workflow/workflows.h"

static td_key_kind key_of(td_role role) {
    return role == TD_ROLE_INFERENCE ? TD_KEY_INFERENCE : TD_KEY_MANAGEMENT;
}

bool td_port_needs_key(const td_port *port, td_role role) {
    const td_settings *s = port->api->settings;
    if (role == TD_ROLE_METRICS || td_enabled(s, TD_S_DISABLE_TOKENS)) return false;
    const td_keys *k = port->api->keys;
    /* A key is supplied because others reach the port, and so management too if it is there. */
    bool guards_inference =
        port->roles & 1U << TD_ROLE_INFERENCE && k->keys[TD_KEY_INFERENCE].supplied;
    return !port->loopback || !td_enabled(s, TD_S_TRUST_LOOPBACK) ||
           k->keys[key_of(role)].supplied || guards_inference;
}

/* The playground is no way round the inference port's key. Nor does it run models for anyone who
 * reaches a management port that has been given a key, as through a proxy. */
bool td_playground_needs_key(const td_port *port) {
    const td_port *inference = port->api->inference_port;
    return td_port_needs_key(inference, TD_ROLE_INFERENCE) ||
           (port != inference && td_port_needs_key(port, TD_ROLE_MANAGEMENT));
}

static bool is_allowed_origin(const td_settings *s, td_str origin) {
    const char *allowed = td_text(s, TD_S_CORS_ORIGIN);
    if (strcmp(allowed, "*") == 0 || (*allowed && td_str_is(origin, allowed))) return true;
    td_str_cut(&origin, ':');
    return td_str_starts_i(origin, "//") &&
           td_authority_is_loopback((td_str){origin.ptr + 2, origin.len - 2});
}

static bool refuse_browser(const char *header, td_str value, td_error *err) {
    return td_fail(err, TD_FORBIDDEN,
                   "This server answers only localhost, and the request's %s is '%.*s'. Behind a "
                   "proxy, set TORCHD_INFERENCE_KEY or pass --disable-token-auth",
                   header, (int)TD_MIN(value.len, (size_t)200), value.ptr);
}

/* With no key to stop it, a web page could have the user's browser call us: through a name that it
 * points at loopback, which Host shows, or directly, which Origin shows. The GET of an image or a
 * link has no Origin, and runs a model all the same; Sec-Fetch-Site shows that. */
static bool check_browser(const td_exchange *x, td_str host, td_error *err) {
    if (host.ptr && !td_authority_is_loopback(host)) return refuse_browser("Host", host, err);
    const td_settings *s = x->api->settings;
    td_str origin = td_exchange_header(x, "Origin");
    if (origin.ptr) return is_allowed_origin(s, origin) || refuse_browser("Origin", origin, err);
    td_str site = td_exchange_header(x, "Sec-Fetch-Site");
    return !td_str_is(site, "cross-site") || is_allowed_origin(s, TD_STR("null")) ||
           refuse_browser("Sec-Fetch-Site", site, err);
}

static bool authorize(const td_exchange *x, td_str authorization, td_str authority, td_error *err) {
    const td_settings *s = x->api->settings;
    td_role role = x->route->role;
    if (td_enabled(s, TD_S_DISABLE_TOKENS) || role == TD_ROLE_METRICS) return true;
    bool needs_key = role == td_route_port(x->route) ? td_port_needs_key(x->port, role)
                                                     : td_playground_needs_key(x->port);
    if (!needs_key) return check_browser(x, authority, err);
    bool renews = x->route->flags & TD_ROUTE_API_KEY;
    return td_keys_check(x->api->keys, renews ? TD_KEY_API : key_of(role), authorization) ||
           td_fail(err, TD_UNAUTHORIZED,
                   "Token %s failed. Token either incorrect, expired, or not provided correctly",
                   renews ? "Authentication" : "Authorization");
}

bool td_exchange_admit(td_exchange *x, td_str authorization, td_str authority, td_error *err) {
    if (td_console_lacks(x->api, x->route))
        return td_fail(err, TD_NO_ROUTE, "The console is off. Set enable_console=true to have it");
    x->authorized = authorize(x, authorization, authority, err);
    if (!x->authorized && !(x->route->flags & TD_ROUTE_OPEN)) return false;
    if ((x->route->flags & TD_ROUTE_MODEL_API) &&
        !td_enabled(x->api->settings, TD_S_ENABLE_MODEL_API))
        return td_fail(err, TD_NOT_ALLOWED,
                       "Requested method is not allowed, please refer to API document. Start the "
                       "server with --enable-model-api to allow it.");
    return true;
}

/* Until the archives are open nobody knows their names, and "not found" would be a lie. */
static bool must_wait(const td_exchange *x) {
    const td_registry *r = x->api->registry;
    if (!r->opening_at_startup) return false;
    td_error unknown;
    return !td_registry_find(r, x->params.model, x->params.version, &unknown) &&
           !td_workflows_find(x->api->workflows, x->params.model, &unknown);
}

void td_exchange_run(td_exchange *x) {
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
        td_exchange_run(x);
    }
}

void td_exchange_abandon(td_exchange *x) {
    td_list_remove(&x->parked);
    if (x->on_left) x->on_left(x);
}
