#include "cli/ports.h"

#include <sys/resource.h>

#include "base/log.h"

static const struct {
    const char *name;
    td_setting address;
    unsigned ports_if_omitted[2]; /* without TLS, and with it */
} roles[TD_ROLE_COUNT] = {
    [TD_ROLE_INFERENCE] = {"Inference", TD_S_INFERENCE_ADDRESS, {80, 443}},
    [TD_ROLE_MANAGEMENT] = {"Management", TD_S_MANAGEMENT_ADDRESS, {8081, 8444}},
    [TD_ROLE_METRICS] = {"Metrics", TD_S_METRICS_ADDRESS, {8082, 8445}},
};

static bool is_served(const td_settings *s, td_role role) {
    return role != TD_ROLE_METRICS || td_enabled(s, TD_S_ENABLE_METRICS_API);
}

static bool find_address(const td_settings *s, td_role role, td_address *a, td_error *err) {
    td_setting id = roles[role].address;
    td_endpoint e = {0};
    bool written = *td_text(s, id);
    if (written && !td_endpoint_parse(&e, td_text(s, id), err))
        return td_error_prefix(err, "%s: ", td_setting_rows[id].key);
    if (!e.port) e.port = roles[role].ports_if_omitted[e.tls];
    if (!written || td_source_of(s, TD_S_HOST) > td_source_of(s, id))
        e.host = td_str_of(td_text(s, TD_S_HOST));
    if (!written || td_source_of(s, TD_S_PORT) > td_source_of(s, id))
        e.port = (unsigned)td_number(s, TD_S_PORT) + role;
    return td_address_of(a, &e, err);
}

static bool plan(td_ports *p, td_api *api, td_error *err) {
    for (td_role role = 0; role < TD_ROLE_COUNT; role++) {
        if (!is_served(api->settings, role)) continue;
        td_address *address = &p->addresses[role];
        if (!find_address(api->settings, role, address, err)) return false;
        td_role first = 0;
        while (!td_address_eq(&p->addresses[first], address)) first++;
        if (p->addresses[first].tls != address->tls)
            return td_fail(err, TD_INVALID, "%s and %s cannot share a port",
                           p->addresses[first].url, address->url);
        td_port *port = &p->ports[first];
        *port = (td_port){api, port->roles | 1U << role, td_address_is_loopback(address)};
    }
    /* As in TorchServe, a port that has both APIs has the metrics too. */
    td_port *inference = &p->ports[TD_ROLE_INFERENCE];
    if ((inference->roles & 1U << TD_ROLE_MANAGEMENT) && is_served(api->settings, TD_ROLE_METRICS))
        inference->roles |= 1U << TD_ROLE_METRICS;
    return true;
}

static bool load_identity(td_ports *p, const td_settings *s, td_error *err) {
    static const td_setting files[] = {TD_S_KEYSTORE, TD_S_PRIVATE_KEY_FILE, TD_S_CERTIFICATE_FILE};
    for (td_role role = 0; role < TD_ROLE_COUNT; role++)
        if (p->addresses[role].tls) return td_tls_identity_load(&p->identity, s, err);
    for (size_t i = 0; i < TD_COUNT(files); i++)
        if (*td_text(s, files[i]))
            td_log(TD_WARN, "%s is ignored: no address starts with https://",
                   td_setting_rows[files[i]].key);
    return true;
}

/* Clients must not take the descriptors that workers need, nor those of the other ports. */
static unsigned connection_limit(const td_settings *s, td_role first) {
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    uint64_t spare = files.rlim_cur - TD_MIN(files.rlim_cur / 2, 4096U);
    uint64_t share = first == TD_ROLE_INFERENCE ? spare / 4 * 3 : spare / 8;
    uint64_t wanted = td_number(s, TD_S_MAX_CONNECTIONS);
    if (share < wanted && first == TD_ROLE_INFERENCE)
        td_log(td_source_of(s, TD_S_MAX_CONNECTIONS) == TD_FROM_DEFAULT ? TD_DEBUG : TD_WARN,
               "max_connections is lowered to %u by the limit on open files; raise 'ulimit -n'",
               (unsigned)share);
    return (unsigned)TD_MIN(wanted, TD_MAX(share, 1U));
}

bool td_ports_open(td_ports *p, td_api *api, td_error *err) {
    if (!plan(p, api, err) || !load_identity(p, api->settings, err)) return false;
    bool needs_keys = false;
    for (td_role first = 0; first < TD_ROLE_COUNT; first++) {
        td_port *port = &p->ports[first];
        if (!port->roles) continue;
        int fd = td_address_listen(&p->addresses[first], err);
        p->listening[first] = fd >= 0;
        const td_tls_identity *tls = p->addresses[first].tls ? &p->identity : NULL;
        if (fd < 0 ||
            !td_http_listen(api->http, fd, tls, connection_limit(api->settings, first), port, err))
            return false;
        for (td_role role = first; role < TD_ROLE_COUNT; role++)
            needs_keys |= (port->roles & 1U << role) && td_port_needs_key(port, role);
    }
    return !needs_keys || td_keys_publish(api->keys, td_text(api->settings, TD_S_KEY_FILE), err);
}

void td_ports_fini(td_ports *p) {
    for (td_role role = 0; role < TD_ROLE_COUNT; role++)
        if (p->listening[role]) td_address_unlink(&p->addresses[role]);
    td_tls_identity_fini(&p->identity);
}

bool td_ports_check(const td_settings *settings, td_error *err) {
    td_ports p = {0};
    td_api api = {.settings = settings};
    bool ok = plan(&p, &api, err) && load_identity(&p, settings, err);
    td_ports_fini(&p);
    return ok;
}

void td_ports_announce(const td_ports *p, const td_settings *settings) {
    for (td_role role = 0; role < TD_ROLE_COUNT; role++)
        if (is_served(settings, role)) td_say("%-11s %s", roles[role].name, p->addresses[role].url);
}
