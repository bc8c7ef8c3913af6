/* One call, as a route sees it, whichever transport it came by. Private to this folder.
 *
 * A front (HTTP, or gRPC) fills in what was asked, admits the exchange and runs it. The route ends
 * it with exactly one `td_answer_*`, at once or later, which the front's outlet puts into its own
 * protocol. A route that answers later sets `on_left`, which is called instead if the client goes.
 * The exchange may be freed once it is answered, but not from inside the route's own call. */
#pragma once

#include "api/api.h"
#include "api/routes.h"
#include "base/json.h"

typedef struct {
    td_pair *items;
    size_t count;
} td_pairs;

typedef struct td_server_span td_server_span;

/* Each borrows its argument, and calls `td_exchange_record` if it ends the exchange. */
typedef struct {
    /* A whole answer, or a piece of a stream. False if the stream's reader is behind. */
    bool (*reply)(td_exchange *x, const td_reply *reply);
    void (*document)(td_exchange *x, unsigned status, const json_t *doc);
    void (*error)(td_exchange *x, const td_error *err); /* may follow pieces of a stream */
    const struct sockaddr *(*peer)(const td_exchange *x);
} td_outlet;

struct td_exchange {
    const td_outlet *outlet;
    const td_port *port;
    td_api *api;
    td_arena *arena; /* lives as long as the exchange */
    const char *method, *path, *protocol;
    td_pairs headers;
    td_pairs query; /* its names and values end in NULs */
    td_str body;
    /* In place of a body, from a front whose messages name their inputs; else NULL. */
    const td_input *inputs;
    uint32_t input_count;
    uint64_t timeout_us; /* the caller's own limit; 0 for none */

    const td_route *route; /* NULL if none matched */
    td_path_params params;
    char id[TD_UUID_CHARS + 1];
    uint64_t started_us;  /* for the access log */
    uint64_t held_bytes;  /* its part of the budget, beside the transport's */
    td_server_span *span; /* NULL unless it is traced */
    bool authorized;
    td_link parked;
    void (*on_left)(td_exchange *x);
    void (*on_drained)(td_exchange *x); /* for a route that streams */
    void *state;                        /* the route's, in the arena */
};

/* For fronts. The first gives the exchange its id, once what was asked is filled in. With tracing
 * on it also replaces `x->headers` by a copy that has the exchange's own traceparent. */
void td_exchange_begin(td_exchange *x);
/* Whether the caller may use `x->route`. `authority` is HTTP's Host. */
bool td_exchange_admit(td_exchange *x, td_str authorization, td_str authority, td_error *err);
/* Runs its route, now or once the start-up models are known. */
void td_exchange_run(td_exchange *x);
/* Withdraws it from its route, which will not answer. The front then records it. */
void td_exchange_abandon(td_exchange *x);
/* Counts and logs an exchange that ended. `status` is HTTP's; `own_status` is the protocol's. */
void td_exchange_record(td_exchange *x, unsigned status, unsigned own_status);
unsigned td_exchange_status_of(const td_exchange *x, const td_error *err);
/* TorchServe's name for that kind of error. */
const char *td_error_type(const td_error *err);

/* Zeroed, and kept as `x->state`. */
void *td_exchange_state(td_exchange *x, size_t bytes);
/* The first value of a header, by its name in any letter case; `ptr` is NULL if there is none. */
td_str td_exchange_header(const td_exchange *x, const char *name);
/* The last value of a query parameter, or NULL. */
const char *td_exchange_param(const td_exchange *x, const char *name);
/* The Content-Type in lower case and without its parameters. */
td_str td_exchange_body_type(td_exchange *x);
/* As `td_form_read`. */
bool td_exchange_read_form(td_exchange *x, td_input **fields, uint32_t *count, td_error *err);
/* Counts a copy that the exchange has made against the budget, until it ends. */
void td_exchange_hold(td_exchange *x, uint64_t bytes);
/* The model that the path names. If there is none, the exchange is answered. */
td_model *td_exchange_model(td_exchange *x);

void td_answer_text(td_exchange *x, unsigned status, const char *content_type, td_str body);
/* Takes `doc`. */
void td_answer_json(td_exchange *x, unsigned status, json_t *doc);
/* TorchServe's {"status": text}. */
void td_answer_status(td_exchange *x, unsigned status, const char *format, ...) TD_PRINTF(3, 4);

/* server_span.c: keeps the cause, with `x->span` set. */
void td_server_span_note_error(td_exchange *x, const td_error *err);

static inline void td_answer_error(td_exchange *x, const td_error *err) {
    if (x->span) td_server_span_note_error(x, err);
    x->outlet->error(x, err);
}

/* A model's whole answer, or a piece of its stream. False if the stream's reader is behind: its
 * writer should then pause until `on_drained`. */
static inline bool td_answer_reply(td_exchange *x, const td_reply *reply) {
    return x->outlet->reply(x, reply);
}
