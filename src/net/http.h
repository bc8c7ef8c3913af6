/* HTTP/1.1: libmicrohttpd, driven from our loop. It knows no routes. Loop thread only.
 *
 * A call is one request and its response. The handler sees its head, then the whole body, and
 * answers at once or later, exactly once. All that a call hands out lives until the handler has
 * ended its answer, or has been told that the client left. */
#pragma once

#include "base/arena.h"
#include "io/loop.h"
#include "net/address.h"
#include "net/limits.h"
#include "net/tls.h"
#include "wire/wire.h"

enum { TD_HTTP_CLIENT_LEFT = 499 }; /* the status, as in nginx */

typedef struct td_http td_http;
typedef struct td_http_call td_http_call;

typedef struct {
    /* Returns the handler's state for this call. If it answers here, the body is thrown away. */
    void *(*on_head)(void *listener_data, td_http_call *call);
    void (*on_body)(void *state);
    /* The request breaks a limit: answer with `err`. */
    void (*on_refused)(void *state, const td_error *err);
    /* The client has gone, after `on_body` and before the answer's end. Do not answer. */
    void (*on_left)(void *state);
    /* A congested stream's reader has caught up. */
    void (*on_drained)(void *state);
} td_http_handler;

td_http *td_http_new(td_loop *loop, const td_net_limits *limits, const td_http_handler *handler);
/* Before listening: a header for every response. */
void td_http_add_header(td_http *http, const char *name, const char *value);
/* Takes `fd`, a listening socket. `tls` is NULL for plain HTTP, and must outlive `http`. */
bool td_http_listen(td_http *http, int fd, const td_tls_identity *tls, unsigned max_connections,
                    void *listener_data, td_error *err);
/* Goes on accepting connections, but closes each after its next answer. */
void td_http_shed(td_http *http);
/* Accepts no more connections, and closes each after its answer. Posts `idle` whenever the last
 * call ends. */
void td_http_drain(td_http *http, td_task *idle);
size_t td_http_call_count(const td_http *http);
size_t td_http_connection_count(const td_http *http);
/* Drops every connection. */
void td_http_free(td_http *http);

td_arena *td_http_arena(td_http_call *call);
const char *td_http_method(const td_http_call *call);
/* Whether it came in plain HTTP to a TLS port. The handler must refuse it, in `on_head`. */
bool td_http_lacks_tls(const td_http_call *call);
/* Decoded, without the query. */
const char *td_http_path(const td_http_call *call);
/* In `on_head`: the body will be read and thrown away, and `on_body` will find it empty. */
void td_http_ignore_body(td_http_call *call);
td_str td_http_body(const td_http_call *call);
/* The client's address; NULL if it is not known. */
const struct sockaddr *td_http_peer(const td_http_call *call);
/* "HTTP/1.0" or "HTTP/1.1". */
const char *td_http_version(const td_http_call *call);
/* In the order sent, in the call's arena. A query's names and values end in NULs. */
size_t td_http_headers(td_http_call *call, td_pair **pairs);
size_t td_http_query(td_http_call *call, td_pair **pairs);

typedef struct {
    unsigned status;
    const td_pair *own; /* the server's headers, with NULs after names and values */
    size_t own_count;
    /* A block of pairs from a worker. Those that would break the framing are dropped. */
    td_str given;
} td_http_head;

void td_http_respond(td_http_call *call, const td_http_head *head, td_str body);
void td_http_stream_begin(td_http_call *call, const td_http_head *head);
/* Always takes the chunk. False if the stream is congested: its writer should pause until
 * `on_drained`. A reader that does not catch up within a few seconds is dropped, as if it had left.
 */
bool td_http_stream_write(td_http_call *call, td_str chunk);
/* An incomplete stream lacks its last, empty chunk, which clients report as an error. */
void td_http_stream_end(td_http_call *call, bool complete);
