/* The server's side of the web console, whose pages are in console/. Private to this folder. */
#pragma once

#include "api/exchange.h"

/* Whether it is one of the console's routes, and the console is off. */
static inline bool td_console_lacks(const td_api *api, const td_route *route) {
    return route->flags & TD_ROUTE_CONSOLE && !td_enabled(api->settings, TD_S_ENABLE_CONSOLE);
}

/* console_files.c */
void td_route_console_file(td_exchange *x);
/* console_headers.c */
void td_route_console_predict(td_exchange *x);
/* The block of pairs that an answer has in place of `given`, in the arena. */
td_str td_console_headers(td_exchange *x, td_str given);
/* console_state.c */
void td_route_console_state(td_exchange *x);
/* admission.c: whether the console's inference routes on this port need the inference key. */
bool td_playground_needs_key(const td_port *port);
