/* gRPC over nghttp2, driven from our loop. It knows no services. Loop thread only.
 *
 * The handler sees a call's head, then its messages. It sends any number of its own, and finishes
 * the call once. No function here calls the handler back: what they cause happens later. All that a
 * call hands out lives until `on_closed`. */
#pragma once

#include "grpc/message.h"
#include "grpc/status.h"
#include "io/loop.h"
#include "net/limits.h"
#include "net/tls.h"

enum { TD_GRPC_MAX_CALLS = 1024 }; /* on one connection at once */

typedef struct td_grpc td_grpc;
typedef struct td_grpc_call td_grpc_call;

/* Only `on_closed` is called once the call is finished. */
typedef struct {
    /* Returns the handler's state for this call. */
    void *(*on_head)(void *listener_data, td_grpc_call *call);
    /* The message is borrowed. */
    void (*on_message)(void *state, td_str message);
    /* The client will send no more. */
    void (*on_half_close)(void *state);
    /* The call breaks a rule, a limit or its deadline: finish it with `err`. */
    void (*on_refused)(void *state, const td_error *err);
    /* A congested call's reader has caught up. */
    void (*on_drained)(void *state);
    /* The last call. If the handler had not finished, the client has cancelled or gone. */
    void (*on_closed)(void *state);
} td_grpc_handler;

typedef struct {
    const td_tls_identity *tls; /* or NULL; must outlive the server */
    unsigned max_connections;
    /* 0 for none of each. The grace is for the calls of a connection that has reached its age. */
    uint64_t max_age_us, grace_us, keepalive_us;
    void *data;
} td_grpc_listening;

td_grpc *td_grpc_new(td_loop *loop, const td_net_limits *limits, const td_grpc_handler *handler);
/* Takes `fd`, a listening socket. */
void td_grpc_listen(td_grpc *grpc, int fd, const td_grpc_listening *options);
/* Goes on accepting connections, but asks every client to connect anew, and later ones after a
 * second. No call fails for it. */
void td_grpc_shed(td_grpc *grpc);
/* Accepts no more connections or calls, and closes each connection after its last answer. Posts
 * `idle` once none is left. */
void td_grpc_drain(td_grpc *grpc, td_task *idle);
size_t td_grpc_connection_count(const td_grpc *grpc);
/* Drops every connection. */
void td_grpc_free(td_grpc *grpc);

typedef struct {
    td_arena arena;
    const char *method; /* package.Service/Method */
    td_str authorization;
    /* The client's own text metadata, with NULs after names and values: not gRPC's or HTTP/2's. */
    td_pair *metadata;
    size_t metadata_count;
    uint64_t deadline_us; /* TD_NEVER for none */
    const struct sockaddr *peer;
    /* For the handler to set. */
    const char *request_id; /* goes out as x-request-id, if it is set before anything is sent */
    bool may_idle;          /* it is a stream, whose client may take its time between messages */
} td_grpc_head;

td_grpc_head *td_grpc_head_of(td_grpc_call *call);
/* From `on_head`: a limit on the size of its messages, in place of max_request_size. */
void td_grpc_limit_messages(td_grpc_call *call, size_t max_bytes);
/* Holds back further messages, and by flow control the client. */
void td_grpc_pause(td_grpc_call *call, bool paused);
/* Always takes the message. False if the call is congested, until `on_drained`. Its own messages
 * are held back meanwhile. */
bool td_grpc_send(td_grpc_call *call, const ProtobufCMessage *message);
/* A worker waits for this congested call: reset it unless its reader catches up soon. */
void td_grpc_hurry(td_grpc_call *call);
/* After what was sent. Does nothing to a finished call. */
void td_grpc_finish(td_grpc_call *call, td_grpc_status status, td_str details);
