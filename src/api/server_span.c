#include "api/server_span.h"

#include <stdio.h>

#include "api/oip.h"
#include "net/address.h"

struct td_server_span {
    td_span_head head;
    td_str traceparent, state;
    td_str cause;
    const char *error_type;
    bool claimed;
};

void td_server_span_begin(td_exchange *x, td_tracer *tracer) {
    td_pair *kept = td_arena_alloc(x->arena, (x->headers.count + 2) * sizeof *kept);
    size_t count = 0, parents = 0;
    td_trace_context parent = {0};
    td_buf states = {0};
    for (const td_pair *h = x->headers.items; h < x->headers.items + x->headers.count; h++) {
        if (td_str_is_i(h->name, "traceparent")) {
            /* Two of them are as invalid as a malformed one. */
            td_traceparent_read(parents++ ? TD_STR("") : h->value, &parent);
        } else if (td_str_is_i(h->name, "tracestate")) {
            td_tracestate_add(&states, h->value);
        } else {
            kept[count++] = *h;
        }
    }
    td_trace_context own = td_tracer_join(tracer, &parent);
    char text[TD_TRACEPARENT_CHARS];
    td_traceparent_write(&own, text);
    td_str traceparent = td_arena_copy(x->arena, (td_str){text, sizeof text}), state = {0};
    kept[count++] = (td_pair){TD_STR("traceparent"), traceparent};
    if (states.len && td_trace_context_is_set(&parent)) {
        state = td_arena_copy(x->arena, td_buf_str(&states));
        kept[count++] = (td_pair){TD_STR("tracestate"), state};
    }
    td_buf_fini(&states);
    x->headers = (td_pairs){kept, count};
    if (!(own.flags & TD_TRACE_SAMPLED)) return;
    x->span = td_arena_alloc(x->arena, sizeof *x->span);
    *x->span = (td_server_span){
        .head = {.own = own, .parent = parent, .is_server = true, .start_us = td_now_us()},
        .traceparent = traceparent,
        .state = state};
}

void td_server_span_note_error(td_exchange *x, const td_error *err) {
    x->span->cause = td_arena_copy(x->arena, td_str_of(err->message));
    x->span->error_type = td_error_type(err);
}

td_str td_server_span_claim(td_exchange *x, td_str headers) {
    if (!x->span) return headers;
    x->span->claimed = true;
    td_buf block = {0};
    td_buf_add_str(&block, headers);
    td_wire_put_pair(&block, TD_STR("traceparent"), x->span->traceparent);
    if (x->span->state.len) td_wire_put_pair(&block, TD_STR("tracestate"), x->span->state);
    headers = td_arena_copy(x->arena, td_buf_str(&block));
    td_buf_fini(&block);
    return headers;
}

/* By its route, so that a request that is refused before it reaches its model counts too. The rest
 * of the inference API is probes, which are open, and descriptions, which are for GET alone. */
static bool is_model_work(const td_exchange *x) {
    const td_route *r = x->route;
    return r && r->role == TD_ROLE_INFERENCE && !(r->flags & TD_ROUTE_OPEN) &&
           !td_str_is(td_str_of(r->method), "GET") && strcmp(x->method, "OPTIONS") != 0 &&
           r->run != td_route_no_extension;
}

static void describe_grpc(td_span *span, const td_exchange *x, unsigned code) {
    td_str method = td_str_of(x->path + (*x->path == '/'));
    span->name = method;
    td_span_add_text(span, "rpc.system", TD_STR("grpc"));
    td_span_add_text(span, "rpc.service", td_str_cut(&method, '/'));
    td_span_add_text(span, "rpc.method", method);
    td_span_add_number(span, "rpc.grpc.status_code", code);
}

static bool is_known_method(const char *method) {
    static const char *const known[] = {"POST",   "GET",     "PUT",   "HEAD",   "PATCH",
                                        "DELETE", "OPTIONS", "TRACE", "CONNECT"};
    for (size_t i = 0; i < TD_COUNT(known); i++)
        if (strcmp(method, known[i]) == 0) return true;
    return false;
}

/* A span's name is one of few, so no client chooses it. The query stays out: it may hold keys. */
static void describe_http(td_span *span, const td_exchange *x, unsigned status) {
    bool known = is_known_method(x->method);
    td_str method = td_str_of(known ? x->method : "HTTP"), route = td_str_of(x->route->path);
    size_t bytes = method.len + 1 + route.len;
    td_buf name = {td_arena_alloc(x->arena, bytes), 0, bytes}; /* sized, so it never grows */
    td_buf_add_str(&name, method);
    td_buf_add_char(&name, ' ');
    td_buf_add_str(&name, route);
    span->name = td_buf_str(&name);
    td_str version = td_str_of(x->protocol);
    td_str_cut(&version, '/');
    td_span_add_text(span, "http.request.method", known ? method : TD_STR("_OTHER"));
    td_span_add_text(span, "http.route", route);
    td_span_add_foreign_text(span, "url.path", td_str_of(x->path));
    td_span_add_text(span, "network.protocol.version", version);
    td_span_add_number(span, "http.response.status_code", status);
}

/* By the conventions, a fault of the client's is no error of a server's span. */
static void add_ending(td_span *span, td_exchange *x, const td_server_span *s, unsigned status) {
    span->head.failed = status >= 500;
    if (span->head.failed) {
        char code[16];
        snprintf(code, sizeof code, "%u", status);
        span->cause = s->cause;
        td_span_add_text(span, "error.type",
                         s->error_type ? td_str_of(s->error_type)
                                       : td_arena_copy(x->arena, td_str_of(code)));
    } else {
        bool left = status == TD_HTTP_CLIENT_LEFT && !s->cause.len;
        td_span_add_foreign_text(span, "torchd.cause", left ? TD_STR("The client left") : s->cause);
    }
}

void td_server_span_end(td_exchange *x, unsigned status, unsigned own_status) {
    const td_server_span *s = x->span;
    x->span = NULL;
    if (!s->claimed && !is_model_work(x)) return;
    td_span span = {.head = s->head,
                    .state = s->state,
                    .authorization = td_exchange_header(x, "Authorization")};
    span.head.end_us = td_now_us();
    (strcmp(x->method, "gRPC") == 0 ? describe_grpc : describe_http)(&span, x, own_status);
    td_peer_name peer = td_peer_name_of(x->outlet->peer(x));
    if (peer.port) {
        td_span_add_text(&span, "client.address", td_str_of(peer.host));
        td_span_add_number(&span, "client.port", peer.port);
    }
    td_span_add_foreign_text(&span, "user_agent.original", td_exchange_header(x, "User-Agent"));
    td_span_add_text(&span, "torchd.request.id", (td_str){x->id, TD_UUID_CHARS});
    td_span_add_foreign_text(&span, "torchd.request.client_id",
                             td_exchange_header(x, "x-request-id"));
    td_span_add_foreign_text(&span, "torchd.model.name", x->params.model);
    add_ending(&span, x, s, status);
    td_tracer_emit(x->api->registry->host->tracer, &span);
}
