/* The life of a gRPC call. */
#include "api/grpc_front.h"

enum { MAX_RUNNING = 64 }; /* of one stream's requests */
enum { MAX_POLLED = 1024 };
enum { MAX_KEYLESS_BYTES = 1024 }; /* of a message that anyone may send */
#define POLL_US (250 * TD_MS)

static td_api *api_of(const td_rpc *rpc) {
    return rpc->port->api;
}

static void end(td_rpc *rpc) {
    rpc->finished = true;
    td_list_remove(&rpc->link);
    api_of(rpc)->grpc.polled_count -= rpc->poll != NULL;
    rpc->poll = NULL;
}

void td_rpc_finish(td_rpc *rpc, td_grpc_status status, td_str details) {
    end(rpc);
    td_grpc_finish(rpc->call, status, details);
    td_rpc_abandon_exchanges(rpc, TD_HTTP_CLIENT_LEFT, TD_GRPC_CANCELLED);
}

static void finish_for_stop(td_rpc *rpc) {
    td_rpc_finish(rpc, TD_GRPC_UNAVAILABLE, TD_STR("The server is stopping"));
}

static bool must_hold_back(const td_rpc *rpc) {
    size_t count = 0;
    TD_EACH(td_rpc_exchange, e, &rpc->running, link) {
        if (e->next != TD_NEXT_AT_ONCE || ++count == MAX_RUNNING) return true;
    }
    return false;
}

/* After one of its exchanges has got further. Not left to the call's end, which a client that does
 * not read can put off. */
static void tidy(void *data) {
    td_rpc *rpc = data;
    td_rpc_free_ended_exchanges(rpc);
    if (rpc->finished || rpc->method->shape != TD_RPC_STREAMS_BOTH) return;
    td_grpc_pause(rpc->call, must_hold_back(rpc));
    if (!td_list_empty(&rpc->running)) return;
    if (rpc->half_closed) {
        td_rpc_finish(rpc, TD_GRPC_OK, TD_STR(""));
    } else if (api_of(rpc)->registry->stopping) {
        finish_for_stop(rpc);
    }
}

static void *on_head(void *port, td_grpc_call *call) {
    td_grpc_head *head = td_grpc_head_of(call);
    td_rpc *rpc = td_arena_alloc(&head->arena, sizeof *rpc);
    *rpc = (td_rpc){.port = port, .call = call, .head = head, .tidy = {.run = tidy, .data = rpc}};
    td_list_init(&rpc->running);
    td_list_init(&rpc->ended);
    td_error err;
    if (!td_rpc_find_method(rpc, &err) || (rpc->route && !td_rpc_admit(rpc, &err))) {
        td_rpc_refuse(rpc, &err);
        return rpc;
    }
    if (!rpc->route || rpc->route->flags & TD_ROUTE_OPEN)
        td_grpc_limit_messages(call, MAX_KEYLESS_BYTES);
    if (rpc->method->shape == TD_RPC_STREAMS_BOTH) {
        head->may_idle = true;
        td_list_append(&api_of(rpc)->grpc.streams, &rpc->link);
        if (api_of(rpc)->registry->stopping) finish_for_stop(rpc);
    }
    return rpc;
}

static void serve(td_rpc *rpc, td_str message) {
    td_arena arena = {0};
    td_error err;
    size_t taken_bytes = 0;
    const void *request = td_message_read(&arena, rpc->types->input, message, &taken_bytes, &err);
    if (request) {
        rpc->method->serve(rpc, request);
    } else {
        td_rpc_refuse(rpc, &err);
    }
    td_arena_fini(&arena);
}

static void refuse_count(td_rpc *rpc) {
    td_error err;
    td_fail(&err, TD_INVALID, "%s takes exactly one message", rpc->method->name);
    td_rpc_refuse(rpc, &err);
}

static void on_message(void *state, td_str message) {
    td_rpc *rpc = state;
    bool takes_many = rpc->method->shape == TD_RPC_STREAMS_BOTH;
    if (++rpc->message_count > 1 && !takes_many) {
        refuse_count(rpc);
    } else if (rpc->method->serve) {
        serve(rpc, message);
    } else {
        td_rpc_free_ended_exchanges(rpc); /* one read can bring thousands that fail at once */
        td_rpc_start_exchange(rpc, message);
        if (takes_many && must_hold_back(rpc)) td_grpc_pause(rpc->call, true);
    }
}

static void on_half_close(void *state) {
    td_rpc *rpc = state;
    rpc->half_closed = true;
    if (rpc->method->shape == TD_RPC_STREAMS_BOTH) {
        td_task_post(api_of(rpc)->registry->host->loop, &rpc->tidy);
    } else if (!rpc->message_count) {
        refuse_count(rpc);
    }
}

static void on_refused(void *state, const td_error *err) {
    td_rpc_refuse(state, err);
}

static void on_drained(void *state) {
    td_rpc *rpc = state;
    rpc->congested = false;
    TD_EACH(td_rpc_exchange, e, &rpc->running, link) {
        if (e->exchange.on_drained) e->exchange.on_drained(&e->exchange);
    }
}

static void on_closed(void *state) {
    td_rpc *rpc = state;
    end(rpc);
    td_rpc_abandon_exchanges(rpc, TD_HTTP_CLIENT_LEFT, TD_GRPC_CANCELLED);
    td_rpc_free_ended_exchanges(rpc);
    td_task_cancel(&rpc->tidy);
}

static void poll_calls(void *data) {
    td_api *api = data;
    TD_EACH(td_rpc, rpc, &api->grpc.polled, link) {
        rpc->poll(rpc);
        if (api->registry->stopping) finish_for_stop(rpc);
    }
    if (api->grpc.polled_count) td_timer_set(api->grpc.poll, td_now_us() + POLL_US);
}

bool td_rpc_start_polling(td_rpc *rpc, void (*poll)(td_rpc *rpc)) {
    td_api *api = api_of(rpc);
    if (api->grpc.polled_count == MAX_POLLED) return false;
    api->grpc.polled_count++;
    rpc->poll = poll;
    td_list_append(&api->grpc.polled, &rpc->link);
    td_timer_advance(api->grpc.poll, td_now_us() + POLL_US);
    return true;
}

void td_grpc_front_init(td_api *api) {
    td_loop *loop = api->registry->host->loop;
    td_list_init(&api->grpc.streams);
    td_list_init(&api->grpc.polled);
    api->grpc.poll = td_timer_new(loop, poll_calls, api);
    api->grpc.server = td_grpc_new(
        loop, &api->limits,
        &(td_grpc_handler){on_head, on_message, on_half_close, on_refused, on_drained, on_closed});
}

void td_grpc_front_drain(td_api *api, td_task *idle) {
    td_grpc_drain(api->grpc.server, idle);
    td_timer_advance(api->grpc.poll, 0);
    TD_EACH(td_rpc, rpc, &api->grpc.streams, link) {
        td_task_post(api->registry->host->loop, &rpc->tidy);
    }
}

void td_grpc_front_fini(td_api *api) {
    td_grpc_free(api->grpc.server);
    td_timer_free(api->grpc.poll);
}
