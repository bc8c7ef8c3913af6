/* gRPC's standard health checks, as Kubernetes and balancers call them. */
#include <health.pb-c.h>

#include "api/grpc_front.h"

typedef Grpc__Health__V1__HealthCheckResponse__ServingStatus serving_status;
#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

typedef struct {
    td_str service;
    serving_status told;
} watch;

static bool means_the_server(td_str name) {
    for (const td_rpc_service *const *service = td_rpc_services; *service; service++)
        if (td_str_is(name, (*service)->descriptor->name)) return true;
    return !name.len || td_str_is(name, "readiness");
}

static serving_status status_of(const td_api *api, td_str name) {
    const td_registry *r = api->registry;
    if (td_str_is(name, "liveness")) return STATUS(SERVING);
    if (means_the_server(name)) {
        json_t *reasons = td_registry_not_ready(r);
        bool ready = json_array_size(reasons) == 0;
        json_decref(reasons);
        return ready ? STATUS(SERVING) : STATUS(NOT_SERVING);
    }
    td_error err;
    td_str model = td_str_cut(&name, '/');
    const td_model *m = td_registry_find(r, model, name, &err);
    if (!m && !r->opening_at_startup && !r->stopping) return STATUS(SERVICE_UNKNOWN);
    return m && td_model_check_ready(m, &err) ? STATUS(SERVING) : STATUS(NOT_SERVING);
}

static void tell(td_rpc *rpc, serving_status status) {
    Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    response.status = status;
    td_rpc_send(rpc, &response);
}

static td_str service_of(const Grpc__Health__V1__HealthCheckRequest *request) {
    return td_str_of(request->service);
}

static void check(td_rpc *rpc, const void *request) {
    serving_status status = status_of(rpc->port->api, service_of(request));
    if (status == STATUS(SERVICE_UNKNOWN)) {
        td_rpc_finish(rpc, TD_GRPC_NOT_FOUND,
                      TD_STR("Name a model, a service or 'liveness'; or nothing, for readiness"));
        return;
    }
    tell(rpc, status);
    td_rpc_finish(rpc, TD_GRPC_OK, TD_STR(""));
}

static void tell_change(td_rpc *rpc) {
    watch *w = rpc->state;
    serving_status status = status_of(rpc->port->api, w->service);
    if (status != w->told) tell(rpc, status);
    w->told = status;
}

static void start_watch(td_rpc *rpc, const void *request) {
    if (!td_rpc_start_polling(rpc, tell_change)) {
        td_rpc_finish(rpc, TD_GRPC_RESOURCE_EXHAUSTED,
                      TD_STR("As many clients watch as the server takes. Call Check instead"));
        return;
    }
    watch *w = rpc->state = td_arena_alloc(&rpc->head->arena, sizeof *w);
    *w = (watch){td_arena_copy(&rpc->head->arena, service_of(request)), STATUS(UNKNOWN)};
    tell_change(rpc);
}

const td_rpc_service td_rpc_health = {
    &grpc__health__v1__health__descriptor,
    (const td_rpc_method[]){
        {"Check", TD_RPC_UNARY, .serve = check},
        {"Watch", TD_RPC_STREAMS_OUT, .serve = start_watch},
        {0},
    },
};
