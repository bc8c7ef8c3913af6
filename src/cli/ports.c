#include "cli/ports.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/log.h"

/* clang-format off */
static const struct {
    const char *name;
    td_role role;
    td_setting address;
    unsigned ports_if_omitted[2]; /* without TLS, and with it */
    td_setting port, age, grace;  /* gRPC's */
} listeners[TD_LISTENER_COUNT] = {
    {"Inference", TD_ROLE_INFERENCE, TD_S_INFERENCE_ADDRESS, .ports_if_omitted = {80, 443}},
    {"Management", TD_ROLE_MANAGEMENT, TD_S_MANAGEMENT_ADDRESS, .ports_if_omitted = {8081, 8444}},
    {"Metrics", TD_ROLE_METRICS, TD_S_METRICS_ADDRESS, .ports_if_omitted = {8082, 8445}},
    {"Inference", TD_ROLE_INFERENCE, TD_S_EXTRA_INFERENCE_ADDRESS, .ports_if_omitted = {80, 443}},
    {"gRPC", TD_ROLE_INFERENCE, TD_S_GRPC_INFERENCE_HOST, .port = TD_S_GRPC_INFERENCE_PORT,
     TD_S_GRPC_INFERENCE_AGE, TD_S_GRPC_INFERENCE_GRACE},
    {"gRPC mgmt", TD_ROLE_MANAGEMENT, TD_S_GRPC_MANAGEMENT_HOST, .port = TD_S_GRPC_MANAGEMENT_PORT,
     TD_S_GRPC_MANAGEMENT_AGE, TD_S_GRPC_MANAGEMENT_GRACE},
};
/* clang-format on */

static bool is_grpc(td_listener l) {
    return l >= TD_LISTENER_GRPC_INFERENCE;
}

static bool is_set(const td_settings *s, td_setting id) {
    return td_source_of(s, id) != TD_FROM_DEFAULT;
}

static bool is_served(const td_settings *s, td_listener l) {
    if (is_grpc(l))
        return td_enabled(s, TD_S_ENABLE_GRPC) ||
               TD_MAX(td_source_of(s, TD_S_GRPC_INFERENCE_PORT),
                      td_source_of(s, TD_S_GRPC_MANAGEMENT_PORT)) >
                   td_source_of(s, TD_S_ENABLE_GRPC);
    if (l == TD_LISTENER_EXTRA) return *td_text(s, listeners[l].address);
    return listeners[l].role != TD_ROLE_METRICS || td_enabled(s, TD_S_ENABLE_METRICS_API);
}

static bool follows_flag(const td_settings *s) {
    return td_source_of(s, TD_S_GRPC_INFERENCE_PORT) == TD_FROM_FLAG &&
           td_source_of(s, TD_S_GRPC_MANAGEMENT_PORT) < TD_FROM_FLAG;
}

static bool find_address(const td_settings *s, td_listener l, td_address *a, td_error *err) {
    td_setting id = listeners[l].address;
    td_endpoint e = {0};
    bool written = *td_text(s, id);
    if (is_grpc(l)) {
        bool follows = l == TD_LISTENER_GRPC_MANAGEMENT && follows_flag(s);
        e.host = td_str_trim(td_str_of(td_text(s, id)));
        e.port = (unsigned)td_number(s, follows ? TD_S_GRPC_INFERENCE_PORT : listeners[l].port);
        e.port += follows;
        e.tls = td_enabled(s, TD_S_GRPC_TLS);
    } else {
        if (written && !td_endpoint_parse(&e, td_text(s, id), err))
            return td_error_prefix(err, "%s: ", td_setting_rows[id].key);
        if (!e.port) e.port = listeners[l].ports_if_omitted[e.tls];
        bool moved = !written || td_source_of(s, TD_S_PORT) > td_source_of(s, id);
        if (moved && l != TD_LISTENER_EXTRA) e.port = (unsigned)td_number(s, TD_S_PORT) + l;
    }
    if (!written || td_source_of(s, TD_S_HOST) > td_source_of(s, id))
        e.host = td_str_of(td_text(s, TD_S_HOST));
    return td_address_of(a, &e, err) ||
           (is_grpc(l) && written &&
            td_error_prefix(err, "%s takes a host, with no port: ", td_setting_rows[id].key));
}

static bool plan(td_ports *p, td_api *api, td_error *err) {
    for (td_listener l = 0; l < TD_LISTENER_COUNT; l++) {
        if (!is_served(api->settings, l)) continue;
        td_address *address = &p->addresses[l];
        if (!find_address(api->settings, l, address, err)) return false;
        td_listener first = is_grpc(l) ? TD_LISTENER_GRPC_INFERENCE : 0;
        while (!td_address_eq(&p->addresses[first], address)) first++;
        if (p->addresses[first].tls != address->tls)
            return td_fail(err, TD_INVALID, "%s and %s cannot share a port",
                           p->addresses[first].url, address->url);
        td_port *port = &p->ports[first];
        *port =
            (td_port){api, port->roles | 1U << listeners[l].role, td_address_is_loopback(address)};
    }
    /* As in TorchServe, a port that has both APIs has the metrics too. */
    td_port *inference = &p->ports[TD_ROLE_INFERENCE];
    api->inference_port = inference;
    if ((inference->roles & 1U << TD_ROLE_MANAGEMENT) && p->addresses[TD_ROLE_METRICS].length)
        inference->roles |= 1U << TD_ROLE_METRICS;
    return true;
}

static void warn_if_set(const td_settings *s, td_setting first, td_setting last, const char *why) {
    for (td_setting id = first; id <= last; id++)
        if (is_set(s, id) && *td_text(s, id))
            td_log(TD_WARN, "%s is ignored: %s", td_setting_rows[id].key, why);
}

static bool load_identity(td_ports *p, const td_settings *s, td_error *err) {
    if (!is_served(s, TD_LISTENER_GRPC_INFERENCE) && !is_set(s, TD_S_ENABLE_GRPC))
        warn_if_set(s, TD_S_GRPC_INFERENCE_HOST, TD_S_LEGACY_GRPC_STATUSES,
                    "gRPC is off; pass --grpc-port");
    for (td_listener l = 0; l < TD_LISTENER_COUNT; l++)
        if (p->addresses[l].tls) return td_tls_identity_load(&p->identity, s, err);
    warn_if_set(s, TD_S_PRIVATE_KEY_FILE, TD_S_KEYSTORE,
                "no address starts with https://, and gRPC has no TLS");
    return true;
}

/* Clients must not take the descriptors that workers need, nor those of the other ports. */
static unsigned connection_limit(const td_ports *p, const td_settings *s, td_listener l) {
    unsigned inference_count = 0, other_count = 0;
    for (td_listener each = 0; each < TD_LISTENER_COUNT; each++)
        if (p->ports[each].roles)
            ++*(listeners[each].role == TD_ROLE_INFERENCE ? &inference_count : &other_count);
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    uint64_t spare = files.rlim_cur - TD_MIN(files.rlim_cur / 2, 4096U);
    uint64_t share = listeners[l].role == TD_ROLE_INFERENCE
                         ? spare / 4 * 3 / TD_MAX(inference_count, 1U)
                         : spare / 4 / TD_MAX(other_count, 2U);
    uint64_t wanted = td_number(s, TD_S_MAX_CONNECTIONS);
    if (share < wanted && l == 0)
        td_log(is_set(s, TD_S_MAX_CONNECTIONS) ? TD_WARN : TD_DEBUG,
               "max_connections is lowered to %u by the limit on open files; raise 'ulimit -n'",
               (unsigned)share);
    return (unsigned)TD_MIN(wanted, TD_MAX(share, 1U));
}

/* TorchServe writes "for ever" as the largest number. */
static uint64_t span_us(const td_settings *s, td_setting id) {
    return td_number(s, id) > INT64_MAX / TD_MS / 2 ? 0 : td_number(s, id) * TD_MS;
}

/* Nobody asked for that port, and a second server on this machine must still start. */
static bool may_go_without(const td_settings *s, td_listener l) {
    return is_grpc(l) && errno == EADDRINUSE && !is_set(s, TD_S_ENABLE_GRPC) &&
           !is_set(s, listeners[l].port) && !follows_flag(s);
}

static bool open_listener(td_ports *p, td_api *api, td_listener l, td_error *err) {
    const td_settings *s = api->settings;
    int fd = td_address_listen(&p->addresses[l], err);
    if (fd < 0 && may_go_without(s, l)) {
        td_log(TD_WARN,
               "gRPC %s is off, since its port is in use: %s. Set %s, or enable_grpc=false",
               td_role_name(listeners[l].role), p->addresses[l].url,
               td_setting_rows[listeners[l].port].key);
        p->addresses[l] = (td_address){0};
        return true;
    }
    if (fd < 0) {
        if (errno == EADDRINUSE)
            td_fail(err, err->code, "%s. Stop what is there, or choose another port with %s",
                    err->message, is_grpc(l) ? "--grpc-port" : "--port");
        return false;
    }
    p->listening[l] = true;
    const td_tls_identity *tls = p->addresses[l].tls ? &p->identity : NULL;
    unsigned limit = connection_limit(p, s, l);
    if (!is_grpc(l)) return td_http_listen(api->http, fd, tls, limit, &p->ports[l], err);
    td_grpc_listen(api->grpc.server, fd,
                   &(td_grpc_listening){
                       tls, limit, span_us(s, listeners[l].age), span_us(s, listeners[l].grace),
                       td_number(s, TD_S_GRPC_KEEPALIVE) * TD_SECOND, &p->ports[l]});
    return true;
}

bool td_ports_open(td_ports *p, td_api *api, td_error *err) {
    if (!plan(p, api, err) || !load_identity(p, api->settings, err)) return false;
    bool needs_keys = false;
    for (td_listener l = 0; l < TD_LISTENER_COUNT; l++) {
        const td_port *port = &p->ports[l];
        if (port->roles && !open_listener(p, api, l, err)) return false;
        for (td_role role = 0; role < TD_ROLE_COUNT; role++)
            needs_keys |= (port->roles & 1U << role) && td_port_needs_key(port, role);
    }
    return !needs_keys || td_keys_publish(api->keys, td_text(api->settings, TD_S_KEY_FILE), err);
}

void td_ports_fini(td_ports *p) {
    for (td_listener l = 0; l < TD_LISTENER_COUNT; l++)
        if (p->listening[l]) td_address_unlink(&p->addresses[l]);
    td_tls_identity_fini(&p->identity);
}

bool td_ports_check(const td_settings *settings, td_error *err) {
    td_ports p = {0};
    td_api api = {.settings = settings};
    bool ok = plan(&p, &api, err) && load_identity(&p, settings, err);
    td_ports_fini(&p);
    return ok;
}

void td_ports_announce(const td_ports *p) {
    for (td_listener l = 0; l < TD_LISTENER_COUNT; l++)
        if (p->addresses[l].length) td_say("%-11s %s", listeners[l].name, p->addresses[l].url);
    const td_address *management = &p->addresses[TD_ROLE_MANAGEMENT];
    if (td_enabled(p->ports[TD_ROLE_INFERENCE].api->settings, TD_S_ENABLE_CONSOLE) &&
        management->socket.ss_family != AF_UNIX)
        td_say("%-11s %s/console/", "Console", management->url);
}
