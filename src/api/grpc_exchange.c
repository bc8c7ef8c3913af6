/* From one message of a call to its route, and the route's answers back. */
#include <stdlib.h>

#include "api/grpc_front.h"

static td_rpc_exchange *rpc_exchange_of(const td_exchange *x) {
    return TD_CONTAINER(x, td_rpc_exchange, exchange);
}

static td_grpc_status status_of(const td_exchange *x, const td_error *err) {
    unsigned http_status = td_exchange_status_of(x, err);
    switch (err->code) {
    case TD_UNAUTHORIZED:
        return http_status == 401 ? TD_GRPC_UNAUTHENTICATED : TD_GRPC_PERMISSION_DENIED;
    case TD_NOT_ALLOWED:
        return TD_GRPC_PERMISSION_DENIED;
    case TD_NO_ROUTE:
        return TD_GRPC_UNIMPLEMENTED;
    case TD_CONFLICT:
        return TD_GRPC_ALREADY_EXISTS;
    case TD_DEFAULT_VERSION:
        return TD_GRPC_FAILED_PRECONDITION;
    case TD_OUT_OF_MEMORY:
        return TD_GRPC_RESOURCE_EXHAUSTED;
    default:
        return td_grpc_status_of(http_status);
    }
}

static void tidy_soon(td_rpc *rpc) {
    td_task_post(rpc->port->api->registry->host->loop, &rpc->tidy);
}

/* It is freed later, since its route may still be on the stack. */
static void end(td_rpc_exchange *e, unsigned http_status, td_grpc_status status) {
    td_exchange_record(&e->exchange, http_status, status);
    td_list_remove(&e->link);
    td_list_append(&e->rpc->ended, &e->link);
    tidy_soon(e->rpc);
}

static void succeed(td_rpc_exchange *e) {
    end(e, 200, TD_GRPC_OK);
    if (e->rpc->method->shape != TD_RPC_STREAMS_BOTH) td_rpc_finish(e->rpc, TD_GRPC_OK, TD_STR(""));
}

static void send_error(td_exchange *x, const td_error *err) {
    td_rpc_exchange *e = rpc_exchange_of(x);
    td_grpc_status status = status_of(x, err);
    end(e, td_exchange_status_of(x, err), status);
    if (e->request && e->rpc->method->write_error) {
        e->rpc->method->write_error(e, status, err);
    } else {
        td_rpc_finish(e->rpc, status, td_error_text(err));
    }
}

static void send_document(td_exchange *x, unsigned status, const json_t *doc) {
    td_rpc_exchange *e = rpc_exchange_of(x);
    const td_rpc_method *method = e->rpc->method;
    td_error err;
    if ((method->write_document ? method->write_document : td_rpc_write_fields)(e, status, doc,
                                                                                &err)) {
        succeed(e);
    } else {
        td_answer_error(x, &err);
    }
}

bool td_rpc_fail_as_reply(const td_reply *reply, td_error *err) {
    td_fail(err, TD_REFUSED, "%.*s", (int)TD_MIN(reply->body.len, sizeof err->message),
            reply->body.ptr);
    err->status = reply->status;
    return false;
}

static bool send_reply(td_exchange *x, const td_reply *reply) {
    td_rpc_exchange *e = rpc_exchange_of(x);
    td_rpc *rpc = e->rpc;
    td_error err;
    if (!rpc->method->write_reply) {
        send_document(x, reply->status, NULL);
    } else if (!rpc->method->write_reply(e, reply, &err)) {
        if (!reply->last) td_exchange_abandon(x);
        td_answer_error(x, &err);
    } else if (reply->last) {
        succeed(e);
    } else {
        if (e->next == TD_NEXT_AFTER_START) {
            e->next = TD_NEXT_AT_ONCE;
            tidy_soon(rpc);
        }
        td_grpc_hurry(rpc->call);
        return !rpc->congested;
    }
    return true;
}

static const struct sockaddr *find_peer(const td_exchange *x) {
    return rpc_exchange_of(x)->rpc->head->peer;
}

static const td_outlet outlet = {send_reply, send_document, send_error, find_peer};

static td_exchange exchange_of(const td_rpc *rpc) {
    return (td_exchange){
        .outlet = &outlet,
        .port = rpc->port,
        .api = rpc->port->api,
        .method = "gRPC",
        .path = rpc->head->method,
        .protocol = "HTTP/2.0",
        .headers = {rpc->head->metadata, rpc->head->metadata_count},
        .body = TD_STR(""),
        .route = rpc->route,
    };
}

/* A browser cannot make such a call under a false name, so its authority is not checked. */
static bool admit(const td_rpc *rpc, td_exchange *x, td_error *err) {
    return td_exchange_admit(x, rpc->head->authorization, (td_str){0}, err);
}

bool td_rpc_admit(const td_rpc *rpc, td_error *err) {
    td_exchange x = exchange_of(rpc);
    return admit(rpc, &x, err);
}

void td_rpc_set_header(td_rpc_exchange *e, const char *name, td_str value) {
    td_pairs *headers = &e->exchange.headers;
    td_pair *all = td_arena_alloc(&e->arena, (headers->count + 1) * sizeof *all);
    size_t count = 0;
    for (size_t i = 0; i < headers->count; i++)
        if (!td_str_is_i(headers->items[i].name, name)) all[count++] = headers->items[i];
    all[count++] =
        (td_pair){td_arena_copy(&e->arena, td_str_of(name)), td_arena_copy(&e->arena, value)};
    *headers = (td_pairs){all, count};
}

static td_rpc_exchange *begin(td_rpc *rpc) {
    td_rpc_exchange *e = td_malloc(sizeof *e);
    *e = (td_rpc_exchange){.exchange = exchange_of(rpc), .rpc = rpc};
    td_exchange *x = &e->exchange;
    x->arena = &e->arena;
    td_list_append(&rpc->running, &e->link);
    td_exchange_begin(x);
    if (!rpc->method || rpc->method->shape != TD_RPC_STREAMS_BOTH) rpc->head->request_id = x->id;
    return e;
}

static bool read_request(td_rpc_exchange *e, td_str message, td_error *err) {
    const td_rpc *rpc = e->rpc;
    size_t taken_bytes = 0;
    e->request = td_message_read(&e->arena, rpc->types->input, message, &taken_bytes, err);
    td_exchange_hold(&e->exchange, taken_bytes);
    return e->request && (rpc->method->read ? rpc->method->read : td_rpc_read_fields)(e, err);
}

void td_rpc_start_exchange(td_rpc *rpc, td_str message) {
    td_rpc_exchange *e = begin(rpc);
    td_exchange *x = &e->exchange;
    uint64_t deadline_us = rpc->head->deadline_us;
    if (deadline_us != TD_NEVER) {
        uint64_t now_us = td_now_us();
        x->timeout_us = deadline_us > now_us ? deadline_us - now_us : 1;
    }
    td_error err;
    /* Again for each message, since a stream can outlive its key. */
    if (admit(rpc, x, &err) && read_request(e, message, &err)) {
        td_exchange_run(x);
    } else {
        td_answer_error(x, &err);
    }
}

void td_rpc_abandon_exchanges(td_rpc *rpc, unsigned http_status, td_grpc_status status) {
    TD_EACH(td_rpc_exchange, e, &rpc->running, link) {
        td_exchange_abandon(&e->exchange);
        end(e, http_status, status);
    }
}

void td_rpc_refuse(td_rpc *rpc, const td_error *err) {
    /* So that the refusal is counted and logged. */
    if (td_list_empty(&rpc->running)) begin(rpc);
    TD_EACH(td_rpc_exchange, e, &rpc->running, link) {
        if (e->exchange.span) td_server_span_note_error(&e->exchange, err);
    }
    td_exchange x = exchange_of(rpc);
    td_grpc_status status = status_of(&x, err);
    td_rpc_abandon_exchanges(rpc, td_exchange_status_of(&x, err), status);
    td_rpc_finish(rpc, status, td_error_text(err));
}

void td_rpc_free_ended_exchanges(td_rpc *rpc) {
    for (td_link *link; (link = td_list_pop(&rpc->ended));) {
        td_rpc_exchange *e = TD_CONTAINER(link, td_rpc_exchange, link);
        td_buf_fini(&e->gathered);
        td_arena_fini(&e->arena);
        free(e);
    }
}
