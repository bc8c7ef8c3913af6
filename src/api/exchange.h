/* One HTTP call, as a route sees it. Private to this folder.
 * A route ends its exchange with exactly one `td_answer_*`, at once or later; one that answers
 * later sets `on_left`, which is called instead if the client goes. */
#pragma once

#include "api/api.h"
#include "api/routes.h"
#include "base/json.h"

struct td_exchange {
    const td_port *port;
    td_api *api;
    td_http_call *call;
    const td_route *route; /* NULL if none matched */
    td_path_params params;
    char id[TD_UUID_CHARS + 1];
    uint64_t started_us; /* for the access log */
    bool authorized;
    td_link parked;
    void (*on_left)(td_exchange *x);
    void (*on_drained)(td_exchange *x); /* for a route that streams */
    void *state;                        /* the route's, in the call's arena */
};

/* Zeroed, and kept as `x->state`. */
void *td_exchange_state(td_exchange *x, size_t bytes);
/* The last value of a query parameter, or NULL. */
const char *td_exchange_param(td_exchange *x, const char *name);
/* The model that the path names. If there is none, the exchange is answered. */
td_model *td_exchange_model(td_exchange *x);
/* Counts and logs an exchange that ended with `status`. */
void td_exchange_record(td_exchange *x, unsigned status);

void td_answer_text(td_exchange *x, unsigned status, const char *content_type, td_str body);
/* Takes `doc`. */
void td_answer_json(td_exchange *x, unsigned status, json_t *doc);
/* TorchServe's {"status": text}. */
void td_answer_status(td_exchange *x, unsigned status, const char *format, ...) TD_PRINTF(3, 4);
void td_answer_error(td_exchange *x, const td_error *err);
/* A model's whole answer, or the head of its stream. */
void td_answer_reply(td_exchange *x, const td_reply *reply);
