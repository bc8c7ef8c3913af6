/* What the HTTP files share. Private to this folder. */
#pragma once

#include <microhttpd.h>

#include "net/acceptor.h"
#include "net/http.h"

/* How long a refused client may go on sending, so that it gets to read why. */
#define TD_HTTP_LINGER_US (2 * TD_SECOND)

typedef enum { TD_HTTP_MOVING, TD_HTTP_STANDING_BY, TD_HTTP_SUSPENDED, TD_HTTP_PACES } td_http_pace;

struct td_http {
    td_loop *loop;
    td_net_limits limits;
    td_http_handler handler;
    td_buf common_headers; /* a block of pairs */
    td_link listeners, connections, porch;
    size_t connection_count, call_count;
    int hangup_fd; /* an epoll set that reports only clients that leave */
    td_watch *hangup_watch;
    td_timer *sweep;
    td_task *idle; /* set while draining */
    bool sheds;    /* each connection closes after its next answer */
};

typedef struct td_http_listener {
    td_link link;
    td_http *http;
    struct MHD_Daemon *daemon;
    td_acceptor acceptor;
    /* A TLS listener has a twin, with no socket of its own, for clients that speak plain HTTP. */
    struct td_http_listener *plain_twin;
    td_acceptor *gate; /* where its connections came in, and are counted */
    td_watch *watch;
    td_timer *timer;
    td_task run;
    td_link handshakes; /* those that the daemon's next run takes up */
    unsigned vain_runs; /* of the daemon, since it last had news or gave any */
    uint64_t run_us;    /* when its last run began */
    size_t calls[TD_HTTP_PACES];
    bool may_have_input; /* a connection became free in that run, and may hold its next request */
    void *data;
} td_http_listener;

typedef struct {
    td_link link;
    td_http_listener *listener;
    struct MHD_Connection *mhd;
    td_watch *watch; /* while it is suspended */
} td_http_handshake;

typedef struct {
    td_link link;
    td_guest guest;
    td_http_handshake handshake;
    int fd;
    bool hung_up;
    bool was_slow;        /* its last answer, so its next call is suspended at once */
    bool cut_off;         /* it has had its last answer, past the daemon */
    bool url_has_control; /* of the request at hand, as is the next */
    size_t url_bytes;     /* as sent, up to the first NUL */
    uint64_t deadline_us; /* for the head or the body being awaited */
    td_http_call *call;
} td_http_connection;

struct td_http_call {
    td_http_listener *listener;
    td_http_connection *connection;
    struct MHD_Connection *mhd;
    const char *method, *path;
    void *state; /* the handler's */
    td_arena arena;
    td_buf body;
    uint64_t received_bytes; /* those thrown away too */
    uint64_t held_bytes;     /* its part of the budget */
    bool chunked, ignores_body;
    td_http_pace pace;
    unsigned visits; /* by the daemon, for an answer that had not come */
    uint64_t awaited_us;
    bool dispatched, sending;
    bool answered; /* the handler is done with it */

    unsigned status;
    struct MHD_Response *response; /* made, and not yet queued */
    td_link chunks;
    uint64_t backlog_bytes;
    bool chunks_unknown; /* to the client: HTTP/1.0 */
    bool streaming, congested, broken;
};

/* http.c: hands a connection to the listener's daemon. Takes `fd`. */
void td_http_admit(void *listener, int fd, const struct sockaddr *peer, socklen_t peer_bytes);

/* http_porch.c: admits it to a TLS listener or its twin, once its first byte has come. */
void td_http_sort(void *listener, int fd, const struct sockaddr *peer, socklen_t peer_bytes);
/* For a socket that is about to be closed: keeps it open briefly if its client is still sending. */
void td_http_linger(td_http_listener *l, int fd);
void td_http_clear_porch(td_http *http);

/* http_handshake.c: for a new connection to a TLS daemon. */
void td_http_handshake_begin(td_http_listener *l, td_http_handshake *h, struct MHD_Connection *mhd);
/* After each run of the daemon. */
void td_http_park_handshakes(td_http_listener *l);
/* Resumes it, if it is suspended. */
void td_http_handshake_wake(td_http_handshake *h);

/* http_head.c: what the daemon lets through, and must not reach a route. */
void *td_http_on_url(void *listener, const char *url, struct MHD_Connection *mhd);
/* Counts the trailers too, once they have come. Refuses the call if it is over the limit. False if
 * the connection must close at once. */
bool td_http_check_size(td_http_call *call);
/* Whether the library can itself refuse folded lines and mixed line ends, as 1.0 can. */
bool td_http_daemon_is_strict(void);
/* False if a proxy in front might have read other requests from the same bytes. */
bool td_http_check_syntax(td_http_call *call, const char *version, td_error *err);
bool td_http_is_token(td_str text);

/* http_call.c: libmicrohttpd's callbacks for a request. */
enum MHD_Result td_http_on_request(void *listener, struct MHD_Connection *mhd, const char *path,
                                   const char *method, const char *version, const char *upload,
                                   size_t *upload_bytes, void **call_slot);
void td_http_on_completed(void *listener, struct MHD_Connection *mhd, void **call_slot,
                          enum MHD_RequestTerminationCode how);
/* Tells the handler, if it is still at work, that the client has gone. */
void td_http_abandon(td_http_call *call);

/* http_wait.c. The first two are for the daemon's callbacks only. */
void td_http_await(td_http_call *call);
void td_http_suspend(td_http_call *call);
void td_http_resume(td_http_call *call);

/* http_reply.c */
void td_http_drop_chunks(td_http_call *call);
/* The connection's last answer, for when the daemon could not send one. */
void td_http_send_bare(td_http_listener *l, struct MHD_Connection *mhd, unsigned status,
                       const char *body);

static inline td_http_connection *td_http_connection_of(struct MHD_Connection *mhd) {
    return MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static inline void td_http_hold(td_http_call *call, uint64_t bytes) {
    call->held_bytes += bytes;
    call->listener->http->limits.budget->used_bytes += bytes;
}

static inline void td_http_release(td_http_call *call, uint64_t bytes) {
    call->held_bytes -= bytes;
    call->listener->http->limits.budget->used_bytes -= bytes;
}
