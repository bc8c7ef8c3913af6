/* The APIs: a table of routes over the registry. Loop thread only. */
#pragma once

#include "grpc/grpc.h"
#include "model/registry.h"
#include "net/http.h"
#include "net/keys.h"

typedef enum { TD_ROLE_INFERENCE, TD_ROLE_MANAGEMENT, TD_ROLE_METRICS, TD_ROLE_COUNT } td_role;

const char *td_role_name(td_role role);

typedef struct td_port td_port;

typedef struct {
    td_registry *registry;
    const td_settings *settings;
    td_keys *keys;
    struct td_workflows *workflows; /* set by the owner */
    const td_port *inference_port;  /* likewise */
    uint64_t started_us, started_wall_us;
    td_budget budget;
    td_net_limits limits;
    td_http *http;
    struct {
        td_grpc *server;
        td_link streams, polled; /* calls that end only when their client or the server says so */
        size_t polled_count;
        td_timer *poll;
    } grpc;
    td_link parked;     /* calls that wait for the start-up models to be opened */
    td_link inflations; /* of bodies that are being decompressed */
    struct {
        td_link served,
            waiting; /* calls that the one under way will answer, and that the next will */
        bool busy;
    } surveys;               /* of the model store */
    td_series *by_status[3]; /* 2XX, 4XX, the rest */
    td_series *connections, *buffered, *loop_busy;
    uint64_t loop_busy_us;
    td_buf log_text, log_members; /* the access log's, kept so that a line allocates nothing */
    struct {
        uint64_t second, count;
    } failure_log;
} td_api;

/* What one listener serves. */
struct td_port {
    td_api *api;
    unsigned roles; /* a bit for each */
    bool loopback;
};

/* Also makes both servers, whose listeners take a `td_port` as their data. */
void td_api_init(td_api *api, td_registry *registry, td_keys *keys);
void td_api_fini(td_api *api);
/* Serves on, but has clients connect anew, so that a balancer can send them elsewhere. */
void td_api_shed(td_api *api);
/* Before the registry stops: hands the requests that have arrived whole to their models. */
void td_api_settle(td_api *api);
/* Accepts no more connections. Posts `idle` whenever the last call ends. */
void td_api_drain(td_api *api, td_task *idle);
bool td_api_is_idle(const td_api *api);
size_t td_api_connection_count(const td_api *api);
/* Call when the registry has changed. */
void td_api_unpark(td_api *api);
/* Whether requests to this port's routes of that role must bring a key. */
bool td_port_needs_key(const td_port *port, td_role role);
