/* One HTTP/2 connection: moving its bytes, and ending it.
 *
 * nghttp2 runs only from the socket's events and from the flush task, so a handler is never called
 * from inside its own call, and the answers of one turn of the loop leave in one write. */
#include <stdlib.h>

#include "base/random.h"
#include "grpc/private.h"

/* What a client may send ahead. The first bounds what a paused call holds. */
enum { CALL_WINDOW_BYTES = 2 << 20, CONNECTION_WINDOW_BYTES = 16 << 20 };
/* A client that reads nothing must not make us queue refusals without end. */
enum { MAX_QUEUED_FRAMES = 4 * TD_GRPC_MAX_CALLS };
enum { KEPT_BUFFER_BYTES = 16 * 1024, FILLS_PER_TURN = 8 };
#define PARTING_US TD_SECOND
#define PING_TIMEOUT_US (20 * TD_SECOND)

void td_grpc_connection_close(td_grpc_connection *c) {
    td_grpc *grpc = c->grpc;
    TD_EACH(td_grpc_call, call, &c->calls, link) td_grpc_call_free(call);
    nghttp2_session_del(c->session);
    td_task_cancel(&c->flush);
    td_timer_free(c->timer);
    td_watch_free(c->watch);
    td_socket_close(&c->socket);
    td_buf_fini(&c->out);
    td_list_remove(&c->link);
    td_list_remove(&c->guest.link);
    c->listener->acceptor.count--;
    free(c);
    if (--grpc->connection_count == 0 && grpc->idle) td_task_post(grpc->loop, grpc->idle);
}

static void enter(td_grpc_connection *c, td_grpc_phase phase, uint64_t until_us) {
    c->phase = phase;
    c->phase_until_us = until_us;
    td_timer_advance(c->timer, until_us);
}

static void end_writing(td_grpc_connection *c) {
    TD_EACH(td_grpc_call, call, &c->calls, link) td_grpc_call_free(call);
    td_socket_end_writing(&c->socket);
    td_watch_writable(c->watch, false);
    td_watch_readable(c->watch, true);
    enter(c, TD_CONNECTION_ENDED, td_now_us() + PARTING_US);
}

void td_grpc_connection_leave(td_grpc_connection *c, uint64_t until_us) {
    if (c->phase == TD_CONNECTION_NEW) {
        td_grpc_connection_close(c);
    } else if (c->phase < TD_CONNECTION_LEAVING) {
        nghttp2_submit_goaway(c->session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(c->session), NGHTTP2_NO_ERROR,
                              NULL, 0);
        enter(c, TD_CONNECTION_LEAVING, until_us);
        td_grpc_flush_soon(c);
    }
}

/* Calls that are on their way are still taken, for a moment. */
static void warn_of_end(td_grpc_connection *c) {
    nghttp2_submit_shutdown_notice(c->session);
    enter(c, TD_CONNECTION_WARNED, td_now_us() + PARTING_US);
    td_grpc_flush_soon(c);
}

void td_grpc_connection_retire(td_grpc_connection *c) {
    if (c->phase == TD_CONNECTION_NEW) {
        enter(c, TD_CONNECTION_NEW, td_now_us() + TD_SECOND);
    } else if (c->phase == TD_CONNECTION_OPEN) {
        warn_of_end(c);
    }
}

static bool fill(td_grpc_connection *c) {
    c->out.len = c->written = 0;
    while (c->out.len < TD_GRPC_WRITE_BYTES) {
        const uint8_t *frame = NULL;
        ssize_t bytes = nghttp2_session_mem_send(c->session, &frame);
        if (bytes <= 0) return bytes == 0;
        td_buf_add(&c->out, frame, (size_t)bytes);
    }
    return true;
}

static bool write_out(td_grpc_connection *c) {
    while (c->written < c->out.len) {
        ssize_t count =
            td_socket_write(&c->socket, (td_str){c->out.ptr + c->written, c->out.len - c->written});
        if (count <= 0) return count == TD_SOCKET_WAITS;
        c->written += (size_t)count;
    }
    return true;
}

static void flush(void *connection) {
    td_grpc_connection *c = connection;
    c->inflated_bytes = 0;
    if (c->phase == TD_CONNECTION_NEW || c->phase == TD_CONNECTION_ENDED) return;
    bool has_more = true;
    for (int i = 0; has_more && i < FILLS_PER_TURN; i++) {
        bool is_fresh = c->written == c->out.len;
        if ((is_fresh && !fill(c)) || !write_out(c)) {
            td_grpc_connection_close(c);
            return;
        }
        if (c->written < c->out.len) break;
        has_more = !is_fresh || c->out.len >= TD_GRPC_WRITE_BYTES;
    }
    td_watch_writable(c->watch, has_more);
    td_watch_readable(c->watch, !has_more || nghttp2_session_get_outbound_queue_size(c->session) <
                                                 MAX_QUEUED_FRAMES);
    if (has_more) return;
    if (c->out.cap > KEPT_BUFFER_BYTES) td_buf_fini(&c->out);
    c->out.len = c->written = 0;
    if (!nghttp2_session_want_read(c->session) && !nghttp2_session_want_write(c->session))
        end_writing(c);
}

/* Someone has tried curl or a browser, and deserves a word. */
static void turn_away(td_grpc_connection *c) {
    td_socket_write(&c->socket,
                    TD_STR("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nThis port speaks "
                           "gRPC. Send HTTP requests to the inference or the management port.\n"));
    end_writing(c);
}

/* False if it is to be closed. */
static bool receive(td_grpc_connection *c) {
    ssize_t count = td_socket_read(&c->socket, c->grpc->in, sizeof c->grpc->in);
    if (c->phase == TD_CONNECTION_NEW)
        td_watch_writable(c->watch, td_socket_must_write(&c->socket));
    if (count <= 0 || c->phase == TD_CONNECTION_ENDED) return count != TD_SOCKET_ENDED;
    if (c->phase == TD_CONNECTION_NEW) c->phase = TD_CONNECTION_OPEN;
    c->heard_us = td_now_us();
    ssize_t status = nghttp2_session_mem_recv(c->session, (uint8_t *)c->grpc->in, (size_t)count);
    if (status != NGHTTP2_ERR_BAD_CLIENT_MAGIC) return status >= 0;
    turn_away(c);
    return true;
}

static void on_ready(void *connection, bool readable, bool writable) {
    (void)writable;
    td_grpc_connection *c = connection;
    if ((readable || c->socket.handshaking) && !receive(c)) {
        td_grpc_connection_close(c);
    } else {
        td_grpc_flush_soon(c);
    }
}

/* When a peer that has been silent must be asked, or must have answered. */
static uint64_t keepalive_due_us(const td_grpc_connection *c) {
    uint64_t period_us = c->listener->options.keepalive_us;
    if (!period_us || td_list_empty(&c->calls)) return TD_NEVER;
    return c->pinged_us > c->heard_us ? c->pinged_us + TD_MIN(period_us, PING_TIMEOUT_US)
                                      : c->heard_us + period_us;
}

static uint64_t own_due_us(const td_grpc_connection *c) {
    uint64_t idle_us = c->grpc->limits.idle_timeout_s * TD_SECOND;
    bool idles = td_list_empty(&c->calls) && c->phase != TD_CONNECTION_WARNED;
    return TD_MIN(c->phase_until_us, idles ? c->used_us + idle_us : TD_NEVER);
}

static void on_timer(void *connection) {
    td_grpc_connection *c = connection;
    const td_grpc_listening *options = &c->listener->options;
    uint64_t now_us = td_now_us();
    bool is_over = now_us >= own_due_us(c), is_silent = now_us >= keepalive_due_us(c);
    if (is_over && c->phase == TD_CONNECTION_OPEN) {
        warn_of_end(c);
    } else if (is_over && c->phase == TD_CONNECTION_WARNED) {
        c->used_us = now_us;
        td_grpc_connection_leave(c, options->grace_us ? now_us + options->grace_us : TD_NEVER);
    } else if (is_over || (is_silent && c->pinged_us > c->heard_us)) {
        td_grpc_connection_close(c);
        return;
    } else if (is_silent) {
        c->pinged_us = now_us;
        nghttp2_submit_ping(c->session, NGHTTP2_FLAG_NONE, NULL);
        td_grpc_flush_soon(c);
    }
    /* Whatever comes to be due sooner than this sets the timer itself. */
    uint64_t due_us = now_us + c->grpc->limits.idle_timeout_s * TD_SECOND;
    if (options->keepalive_us) due_us = TD_MIN(due_us, now_us + options->keepalive_us);
    TD_EACH(td_grpc_call, call, &c->calls, link) {
        uint64_t call_due_us = td_grpc_call_check(call, now_us);
        due_us = TD_MIN(due_us, call_due_us);
    }
    td_timer_advance(c->timer, TD_MIN(due_us, TD_MIN(own_due_us(c), keepalive_due_us(c))));
}

/* Within a tenth either way, so that clients that came together do not all return together. */
static uint64_t end_of_life_us(const td_grpc_listening *options, uint64_t now_us) {
    if (!options->max_age_us) return TD_NEVER;
    uint64_t chance = 0, tenth_us = options->max_age_us / 10;
    td_random_bytes(&chance, sizeof chance);
    return now_us + options->max_age_us - tenth_us + chance % (2 * tenth_us + 1);
}

/* Not by an upload, nor by a stream that anyone may open with no key. */
static bool is_busy(const td_guest *guest) {
    const td_grpc_connection *c = TD_CONTAINER(guest, td_grpc_connection, guest);
    TD_EACH(td_grpc_call, call, &c->calls, link) {
        bool is_served = call->upload_until_us == TD_NEVER || call->head.may_idle;
        if (is_served && call->state && !call->reader.is_fixed) return true;
    }
    return false;
}

/* A GOAWAY lets the client send a call that is on its way again, unseen by its caller. */
static void evict(td_guest *guest) {
    td_grpc_connection *c = TD_CONTAINER(guest, td_grpc_connection, guest);
    bool can_write = c->phase != TD_CONNECTION_NEW && c->phase != TD_CONNECTION_ENDED &&
                     c->written == c->out.len;
    if (can_write && nghttp2_session_terminate_session(c->session, NGHTTP2_NO_ERROR) == 0 &&
        fill(c))
        write_out(c);
    td_grpc_connection_close(c);
}

void td_grpc_connection_open(void *listener, int fd, const struct sockaddr *peer,
                             socklen_t peer_bytes) {
    td_grpc_listener *l = listener;
    td_grpc *grpc = l->grpc;
    td_grpc_connection *c = td_malloc(sizeof *c);
    uint64_t now_us = td_now_us();
    *c = (td_grpc_connection){
        .grpc = grpc,
        .listener = l,
        .watch = td_watch_new(grpc->loop, fd, on_ready, c),
        .timer = td_timer_new(grpc->loop, on_timer, c),
        .flush = {.run = flush, .data = c},
        .guest = {.is_busy = is_busy, .evict = evict},
        .phase_until_us = end_of_life_us(&l->options, now_us),
        .used_us = now_us,
        .heard_us = now_us,
    };
    memcpy(&c->peer, peer, TD_MIN((size_t)peer_bytes, sizeof c->peer));
    td_socket_open(&c->socket, fd, l->options.tls ? l->options.tls->credentials : NULL, "h2");
    td_list_init(&c->calls);
    td_list_append(&grpc->connections, &c->link);
    grpc->connection_count++;
    l->acceptor.count++;
    td_acceptor_note_progress(&l->acceptor, &c->guest, now_us);
    td_timer_set(c->timer, TD_MIN(c->phase_until_us, now_us + TD_SECOND));

    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, TD_GRPC_MAX_CALLS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, CALL_WINDOW_BYTES},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, TD_GRPC_WRITE_BYTES},
    };
    if (nghttp2_session_server_new2(&c->session, grpc->callbacks, c, grpc->options) ||
        nghttp2_submit_settings(c->session, NGHTTP2_FLAG_NONE, settings, TD_COUNT(settings)) ||
        nghttp2_session_set_local_window_size(c->session, NGHTTP2_FLAG_NONE, 0,
                                              CONNECTION_WINDOW_BYTES))
        td_grpc_connection_close(c);
}
