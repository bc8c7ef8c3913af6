/* The listeners, and what their connections share. */
#include <stdlib.h>

#include "grpc/private.h"

/* nghttp2's own limit on cancels, 1,000 and then 33 a second, is less than one client with short
 * deadlines makes. A cancel costs no more than the call before it, since a worker's time is given
 * out by the queue. */
enum { CANCELS_IN_A_BURST = 10 * TD_GRPC_MAX_CALLS, CANCELS_A_SECOND = TD_GRPC_MAX_CALLS };
/* Some clients cut a head into frames of HTTP/2's least size, whatever we allow. */
enum { LEAST_FRAME_BYTES = 16 * 1024, SPARE_CONTINUATIONS = 8 };

td_grpc *td_grpc_new(td_loop *loop, const td_net_limits *limits, const td_grpc_handler *handler) {
    td_grpc *grpc = td_calloc(1, sizeof *grpc);
    grpc->loop = loop;
    grpc->limits = *limits;
    grpc->handler = *handler;
    td_list_init(&grpc->listeners);
    td_list_init(&grpc->connections);
    if (nghttp2_session_callbacks_new(&grpc->callbacks) || nghttp2_option_new(&grpc->options))
        abort(); /* no memory */
    td_grpc_set_callbacks(grpc->callbacks);
    nghttp2_option_set_no_auto_window_update(grpc->options, 1);
    nghttp2_option_set_no_closed_streams(grpc->options, 1);
    /* These two came with the mends for CVE-2023-44487 and CVE-2024-28182, so an nghttp2 that lacks
     * those does not link. */
    nghttp2_option_set_stream_reset_rate_limit(grpc->options, CANCELS_IN_A_BURST, CANCELS_A_SECOND);
    nghttp2_option_set_max_continuations(grpc->options, limits->max_head_bytes / LEAST_FRAME_BYTES +
                                                            SPARE_CONTINUATIONS);
    return grpc;
}

void td_grpc_listen(td_grpc *grpc, int fd, const td_grpc_listening *options) {
    td_grpc_listener *l = td_malloc(sizeof *l);
    *l = (td_grpc_listener){
        .grpc = grpc,
        .acceptor = {.on_connection = td_grpc_connection_open,
                     .data = l,
                     .limit = options->max_connections},
        .options = *options,
    };
    td_list_append(&grpc->listeners, &l->link);
    td_acceptor_open(&l->acceptor, grpc->loop, fd);
}

void td_grpc_shed(td_grpc *grpc) {
    TD_EACH(td_grpc_listener, l, &grpc->listeners, link) {
        l->options.max_age_us = TD_SECOND;
        l->options.grace_us = 0;
    }
    TD_EACH(td_grpc_connection, c, &grpc->connections, link) td_grpc_connection_retire(c);
}

void td_grpc_drain(td_grpc *grpc, td_task *idle) {
    grpc->idle = idle;
    TD_EACH(td_grpc_listener, l, &grpc->listeners, link) td_acceptor_close(&l->acceptor);
    TD_EACH(td_grpc_connection, c, &grpc->connections, link) {
        /* An upload will be refused when it ends, so it is not worth a long wait. But a stream may
         * have answers to come, and its handler ends it. */
        TD_EACH(td_grpc_call, call, &c->calls, link) {
            if (call->upload_until_us != TD_NEVER && !call->head.may_idle)
                call->upload_until_us = td_grpc_due_in(call, TD_SECOND);
        }
        td_grpc_connection_leave(c, TD_NEVER);
    }
}

size_t td_grpc_connection_count(const td_grpc *grpc) {
    return grpc->connection_count;
}

void td_grpc_free(td_grpc *grpc) {
    if (!grpc) return;
    grpc->idle = NULL;
    TD_EACH(td_grpc_connection, c, &grpc->connections, link) td_grpc_connection_close(c);
    TD_EACH(td_grpc_listener, l, &grpc->listeners, link) {
        td_acceptor_close(&l->acceptor);
        free(l);
    }
    nghttp2_session_callbacks_del(grpc->callbacks);
    nghttp2_option_del(grpc->options);
    free(grpc);
}
