/* gRPC's calls as exchanges on the route table. Private to this folder.
 *
 * A method names a route, and how its messages translate. Each message that a call receives becomes
 * one exchange, so keys, limits, logs and metrics are those of HTTP. */
#pragma once

#include "api/exchange.h"
#include "grpc/grpc.h"

typedef struct td_rpc td_rpc;

typedef struct {
    td_exchange exchange;
    td_link link;
    td_rpc *rpc;
    td_arena arena;
    const void *request;
    /* What its stream's next message waits for. */
    enum { TD_NEXT_AT_ONCE, TD_NEXT_AFTER_START, TD_NEXT_AFTER_END } next;
    td_buf gathered; /* for its method */
} td_rpc_exchange;

typedef enum { TD_RPC_UNARY, TD_RPC_STREAMS_OUT, TD_RPC_STREAMS_BOTH } td_rpc_shape;

typedef struct {
    const char *name;
    td_rpc_shape shape;
    /* Its route, as the table spells it. */
    td_role role;
    const char *http_method, *path;
    /* Fills in the exchange from `e->request`. By default, `td_rpc_read_fields`. */
    bool (*read)(td_rpc_exchange *e, td_error *err);
    /* These three call `td_rpc_send`. The first has a default, which takes a successful document's
     * members for the response's fields, or all of it for the field `wrapper`. */
    bool (*write_document)(td_rpc_exchange *e, unsigned status, const json_t *doc, td_error *err);
    bool (*write_reply)(td_rpc_exchange *e, const td_reply *reply, td_error *err);
    /* With this a request's failure is a message, and the call goes on. */
    void (*write_error)(td_rpc_exchange *e, td_grpc_status status, const td_error *err);
    const char *wrapper;
    /* In place of all that, for a method that has no route and needs no key. */
    void (*serve)(td_rpc *rpc, const void *request);
} td_rpc_method;

typedef struct {
    const ProtobufCServiceDescriptor *descriptor;
    const td_rpc_method *methods; /* end in one with no name */
} td_rpc_service;

struct td_rpc {
    td_link link; /* among the calls that could go on for ever */
    const td_port *port;
    td_grpc_call *call;
    td_grpc_head *head;
    const td_rpc_method *method;
    const ProtobufCMethodDescriptor *types;
    const td_route *route;
    td_link running, ended; /* its exchanges */
    td_task tidy;
    uint64_t message_count;
    bool half_closed, finished, congested;
    /* For its method. `poll` is called four times a second, and when the server stops. */
    void *state;
    void (*poll)(td_rpc *rpc);
};

/* grpc_front.c: its listeners take a `td_port` as their data. */
void td_grpc_front_init(td_api *api);
void td_grpc_front_drain(td_api *api, td_task *idle);
void td_grpc_front_fini(td_api *api);
/* False if too many calls are polled already. */
bool td_rpc_start_polling(td_rpc *rpc, void (*poll)(td_rpc *rpc));
/* Ends the call, and any exchange that still runs. */
void td_rpc_finish(td_rpc *rpc, td_grpc_status status, td_str details);

/* grpc_exchange.c */
/* Runs one message on the call's route. */
void td_rpc_start_exchange(td_rpc *rpc, td_str message);
/* Whether the call may use its route. */
bool td_rpc_admit(const td_rpc *rpc, td_error *err);
/* Finishes the call with an error that is no route's. */
void td_rpc_refuse(td_rpc *rpc, const td_error *err);
/* Withdraws and records those that still run. */
void td_rpc_abandon_exchanges(td_rpc *rpc, unsigned http_status, td_grpc_status status);
void td_rpc_free_ended_exchanges(td_rpc *rpc);
/* For `read`: a copy of both, in place of any header of that name. */
void td_rpc_set_header(td_rpc_exchange *e, const char *name, td_str value);
/* For an answer to which the handler gave an error's status. Returns false. */
bool td_rpc_fail_as_reply(const td_reply *reply, td_error *err);

static inline void td_rpc_send(td_rpc *rpc, const void *message) {
    rpc->congested = !td_grpc_send(rpc->call, message);
}

/* grpc_services.c */
extern const td_rpc_service *const td_rpc_services[]; /* ends in NULL */
/* Sets the call's method, types and route, from its head. */
bool td_rpc_find_method(td_rpc *rpc, td_error *err);
bool td_rpc_is_served(const td_rpc_service *service, const td_port *port);
const td_route *td_rpc_route(td_role role, const char *http_method, const char *path);
/* Takes a message's name and version for the path's, and its other plain fields for the query. */
bool td_rpc_read_fields(td_rpc_exchange *e, td_error *err);
bool td_rpc_name_model(td_rpc_exchange *e, const char *name, const char *version, td_error *err);
bool td_rpc_write_fields(td_rpc_exchange *e, unsigned status, const json_t *doc, td_error *err);

/* grpc_torchserve.c, grpc_oip.c, grpc_health.c, grpc_reflection.c */
extern const td_rpc_service td_rpc_inference, td_rpc_management, td_rpc_oip, td_rpc_torchserve_oip,
    td_rpc_health, td_rpc_reflection, td_rpc_reflection_v1alpha;
