/* The server's listeners, from its settings. */
#pragma once

#include "api/api.h"

/* The first are HTTP's, one for each role. */
typedef enum {
    TD_LISTENER_EXTRA = TD_ROLE_COUNT,
    TD_LISTENER_GRPC_INFERENCE,
    TD_LISTENER_GRPC_MANAGEMENT,
    TD_LISTENER_COUNT,
} td_listener;

typedef struct {
    td_address addresses[TD_LISTENER_COUNT]; /* all zeros for one that is not served */
    td_port ports[TD_LISTENER_COUNT]; /* `roles` is 0 too where an earlier one has the address */
    bool listening[TD_LISTENER_COUNT];
    td_tls_identity identity;
} td_ports;

/* `p` must be all zeros. Also publishes the keys, if any port needs them. */
bool td_ports_open(td_ports *p, td_api *api, td_error *err);
/* Whether the addresses and the TLS key would do. Opens nothing. */
bool td_ports_check(const td_settings *settings, td_error *err);
/* After the servers are freed. */
void td_ports_fini(td_ports *p);
void td_ports_announce(const td_ports *p);
