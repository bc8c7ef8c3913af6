#include "cli/ports.h"

#include "base/log.h"

static const struct {
    const char *name;
    td_setting address;
    unsigned port_if_omitted;
} roles[TD_ROLE_COUNT] = {
    [TD_ROLE_INFERENCE] = {"Inference", TD_S_INFERENCE_ADDRESS, 80},
    [TD_ROLE_MANAGEMENT] = {"Management", TD_S_MANAGEMENT_ADDRESS, 8081},
    [TD_ROLE_METRICS] = {"Metrics", TD_S_METRICS_ADDRESS, 8082},
};

static bool is_served(const td_settings *s, td_role role) {
    return role != TD_ROLE_METRICS || td_enabled(s, TD_S_ENABLE_METRICS_API);
}

static bool find_address(const td_settings *s, td_role role, td_address *a, td_error *err) {
    td_setting id = roles[role].address;
    td_source source = td_source_of(s, id);
    td_str host = td_str_of(td_text(s, TD_S_HOST));
    unsigned port = (unsigned)td_number(s, TD_S_PORT) + role;
    if (*td_text(s, id)) {
        td_str its_host;
        unsigned its_port = roles[role].port_if_omitted;
        if (!td_address_split(td_text(s, id), &its_host, &its_port, err))
            return td_error_prefix(err, "%s: ", td_setting_rows[id].key);
        if (td_source_of(s, TD_S_HOST) <= source) host = its_host;
        if (td_source_of(s, TD_S_PORT) <= source) port = its_port;
    }
    return td_address_of(a, host, port, err);
}

static bool plan(td_ports *p, td_api *api, td_error *err) {
    for (td_role role = 0; role < TD_ROLE_COUNT; role++) {
        if (!is_served(api->settings, role)) continue;
        td_address *address = &p->addresses[role];
        if (!find_address(api->settings, role, address, err)) return false;
        td_role first = 0;
        while (!td_address_eq(&p->addresses[first], address)) first++;
        td_port *port = &p->ports[first];
        *port = (td_port){api, port->roles | 1U << role, td_address_is_loopback(address)};
    }
    /* As in TorchServe, a port that has both APIs has the metrics too. */
    td_port *inference = &p->ports[TD_ROLE_INFERENCE];
    if ((inference->roles & 1U << TD_ROLE_MANAGEMENT) && is_served(api->settings, TD_ROLE_METRICS))
        inference->roles |= 1U << TD_ROLE_METRICS;
    return true;
}

bool td_ports_open(td_ports *p, td_api *api, td_error *err) {
    *p = (td_ports){0};
    if (!plan(p, api, err)) return false;
    bool needs_keys = false;
    for (td_role first = 0; first < TD_ROLE_COUNT; first++) {
        td_port *port = &p->ports[first];
        if (!port->roles) continue;
        int fd = td_address_listen(&p->addresses[first], err);
        if (fd < 0 || !td_http_listen(api->http, fd, port, err)) return false;
        for (td_role role = first; role < TD_ROLE_COUNT; role++)
            needs_keys |= (port->roles & 1U << role) && td_port_needs_key(port, role);
    }
    return !needs_keys || td_keys_publish(api->keys, td_text(api->settings, TD_S_KEY_FILE), err);
}

void td_ports_announce(const td_ports *p, const td_settings *settings) {
    for (td_role role = 0; role < TD_ROLE_COUNT; role++)
        if (is_served(settings, role)) td_say("%-11s %s", roles[role].name, p->addresses[role].url);
}
