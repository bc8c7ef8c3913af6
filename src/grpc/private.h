/* What this folder's files share. Private to it. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "grpc/framing.h"
#include "grpc/grpc.h"
#include "net/acceptor.h"
#include "net/socket.h"

/* A connection takes no more frames from nghttp2 while this much waits for its socket. */
enum { TD_GRPC_WRITE_BYTES = 256 * 1024, TD_GRPC_READ_BYTES = 64 * 1024 };

struct td_grpc {
    td_loop *loop;
    td_net_limits limits;
    td_grpc_handler handler;
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    td_link listeners, connections;
    size_t connection_count;
    uint64_t head_bytes; /* of all calls, as the budget counts them */
    td_task *idle;       /* set while draining */
    char in[TD_GRPC_READ_BYTES];
};

typedef struct {
    td_link link;
    td_grpc *grpc;
    td_acceptor acceptor;
    td_grpc_listening options;
} td_grpc_listener;

typedef enum {
    TD_CONNECTION_NEW,     /* the client has sent nothing */
    TD_CONNECTION_OPEN,    /* it takes calls */
    TD_CONNECTION_WARNED,  /* it is about to take no more, and the client is told */
    TD_CONNECTION_LEAVING, /* it ends with its last call */
    TD_CONNECTION_ENDED,   /* all is written: a close now could reset it before the client reads */
} td_grpc_phase;

typedef struct {
    td_link link;
    td_grpc *grpc;
    td_grpc_listener *listener;
    td_socket socket;
    struct sockaddr_storage peer;
    nghttp2_session *session;
    td_watch *watch;
    td_timer *timer; /* for its own deadlines and its calls' */
    td_task flush;
    td_buf out;
    size_t written;
    size_t decoded_bytes; /* of the headers that are coming in */
    td_link calls;
    size_t call_count;
    td_guest guest;
    size_t inflated_bytes; /* by its calls, since the last flush */
    td_grpc_phase phase;
    uint64_t phase_until_us; /* when the next one is due, whatever happens */
    uint64_t used_us;        /* when its last call ended */
    uint64_t heard_us, pinged_us;
} td_grpc_connection;

struct td_grpc_call {
    td_link link;
    td_grpc_connection *connection;
    int32_t stream_id;
    td_grpc_head head;
    void *state; /* the handler's; NULL until the head is whole */
    uint64_t held_bytes;

    td_buf metadata; /* of td_pair */
    size_t head_bytes, kept_head_bytes;
    bool lacks_room; /* for its head, of which no more is kept */
    td_str encoding, timeout;
    bool is_post, is_grpc;

    td_grpc_reader reader;
    td_buf unread; /* while it is paused or congested */
    size_t unread_from;
    td_task resume;
    bool paused, half_closed, told_half_close;
    uint64_t upload_until_us;

    td_buf out;
    size_t sent;
    bool began_answer, congested, was_congested, finished;
    uint64_t read_by_us;   /* the client must take more of `out` by then */
    size_t progress_bytes; /* what it has taken since that was set */
    uint64_t hurry_until_us;
    td_grpc_status status;
    td_str details; /* encoded */
};

/* connection.c */
void td_grpc_connection_open(void *listener, int fd, const struct sockaddr *peer,
                             socklen_t peer_bytes);
void td_grpc_connection_close(td_grpc_connection *c);
/* Takes no more calls. */
void td_grpc_connection_leave(td_grpc_connection *c, uint64_t until_us);
/* As if it had reached its age. */
void td_grpc_connection_retire(td_grpc_connection *c);

static inline void td_grpc_flush_soon(td_grpc_connection *c) {
    td_task_post(c->grpc->loop, &c->flush);
}

/* call.c */
void td_grpc_set_callbacks(nghttp2_session_callbacks *callbacks);
/* Acts on what is overdue, and returns when the next thing is due. */
uint64_t td_grpc_call_check(td_grpc_call *call, uint64_t now_us);
void td_grpc_call_free(td_grpc_call *call);
/* Brings the call's part of the budget up to date. */
void td_grpc_call_count_bytes(td_grpc_call *call);

/* head.c */
void td_grpc_take_header(td_grpc_call *call, td_str name, td_str value);
/* Gives its part of the budget back. */
void td_grpc_release_head(td_grpc_call *call);
/* Whether the whole head makes a call that can be served. */
bool td_grpc_check_head(td_grpc_call *call, td_error *err);

/* answer.c */
int td_grpc_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *frame_head,
                      size_t bytes, nghttp2_data_source *source, void *connection);
/* In HTTP's terms, for a client that speaks no gRPC. */
void td_grpc_turn_away(td_grpc_call *call);

static inline uint64_t td_grpc_due_in(td_grpc_call *call, uint64_t wait_us) {
    uint64_t due_us = td_now_us() + wait_us;
    td_timer_advance(call->connection->timer, due_us);
    return due_us;
}
