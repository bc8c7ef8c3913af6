/* The server's listeners, from its settings. */
#pragma once

#include "api/api.h"

typedef struct {
    td_port ports[TD_ROLE_COUNT]; /* by its first role; `roles` is 0 where unused */
    td_address addresses[TD_ROLE_COUNT];
    bool listening[TD_ROLE_COUNT];
    td_tls_identity identity;
} td_ports;

/* `p` must be all zeros. Also publishes the keys, if any port needs them. */
bool td_ports_open(td_ports *p, td_api *api, td_error *err);
/* Whether the addresses and the TLS key would do. Opens nothing. */
bool td_ports_check(const td_settings *settings, td_error *err);
/* After the HTTP server is freed. */
void td_ports_fini(td_ports *p);
void td_ports_announce(const td_ports *p, const td_settings *settings);
