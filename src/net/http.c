/* Listeners and connections.
 *
 * libmicrohttpd does not read a connection while its answer is awaited, so it would never notice
 * the client leave. Each connection therefore also sits in an epoll set of ours, from its start to
 * its end, which costs no system call per request. Its time-out only measures silence, so a sweep
 * adds deadlines that a trickle of bytes cannot extend. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "net/http_private.h"

/* A connection's memory holds the heads of a request and its response. The daemon clears it for
 * every request, which at 32 KiB is a tenth of the cost of a small one, so it is no larger. */
enum { RESPONSE_HEAD_BYTES = TD_WIRE_MAX_HEADERS_BYTES + 1024 };
#define NUDGE_US (50 * TD_MS)
#define VAIN_PAUSE_US (5 * TD_MS)
/* How long calls that stand by may hide rare other work, such as the rest of a very long head. A
 * timer before the kernel's next tick makes every wait dearer on a virtual machine. */
#define BLIND_US (12 * TD_MS)

enum { MAX_VAIN_RUNS = 64 };

/* A long answer takes many runs, of which we hear nothing. */
static bool can_send(const td_http *http) {
    TD_EACH(td_http_connection, c, &http->connections, link) {
        if (c->call && c->call->sending && c->call->pace == TD_HTTP_MOVING &&
            poll(&(struct pollfd){c->fd, POLLOUT, 0}, 1, 0) > 0)
            return true;
    }
    return false;
}

/* Before 1.0, a chunk's size line that fills the connection's memory makes the daemon ask to be run
 * again at once, over and over, until that connection times out. */
static bool runs_in_vain(td_http_listener *l) {
    if (l->vain_runs++ < MAX_VAIN_RUNS) return false;
    if (can_send(l->http)) l->vain_runs = 0;
    return l->vain_runs > 0;
}

static void run_daemon(void *data) {
    td_http_listener *l = data;
    l->run_us = td_now_us();
    l->may_have_input = false;
    MHD_run(l->daemon);
    td_http_park_handshakes(l);
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    if (MHD_get_timeout(l->daemon, &wait_ms) != MHD_YES) return;
    if (l->calls[TD_HTTP_STANDING_BY] && !l->calls[TD_HTTP_MOVING] && !l->may_have_input) {
        td_timer_advance(l->timer, l->run_us + BLIND_US);
    } else if (wait_ms) {
        l->vain_runs = 0;
        td_timer_advance(l->timer, td_now_us() + wait_ms * TD_MS);
    } else if (runs_in_vain(l)) {
        td_timer_advance(l->timer, td_now_us() + VAIN_PAUSE_US);
    } else {
        td_task_post_next_turn(l->http->loop, &l->run);
    }
}

/* Posted rather than run, so that one run serves both the sockets and the answers that came. */
static void on_daemon_ready(void *data, bool readable, bool writable) {
    (void)readable, (void)writable;
    td_http_listener *l = data;
    l->vain_runs = 0;
    td_task_post(l->http->loop, &l->run);
}

static void on_hangups(void *data, bool readable, bool writable) {
    (void)readable, (void)writable;
    td_http *http = data;
    struct epoll_event events[256];
    int count = 0;
    do {
        count = epoll_wait(http->hangup_fd, events, TD_COUNT(events), 0);
        for (int i = 0; i < count; i++) {
            td_http_connection *c = events[i].data.ptr;
            c->hung_up = true;
            if (c->call) td_http_abandon(c->call);
        }
    } while (count == TD_COUNT(events));
    td_timer_advance(http->sweep, td_now_us() + NUDGE_US);
}

static void sweep(void *data) {
    td_http *http = data;
    uint64_t now_us = td_now_us();
    TD_EACH(td_http_connection, c, &http->connections, link) {
        /* The daemon is edge-triggered, and misses an end that came together with the last bytes.
         * This makes another edge, and leaves a response that is on its way alone. */
        if (c->hung_up) shutdown(c->fd, SHUT_RD);
        if (now_us < c->deadline_us) continue;
        shutdown(c->fd, SHUT_RDWR); /* the daemon sees the end, and cleans up */
        c->deadline_us = TD_NEVER;
    }
    if (http->connection_count) td_timer_set(http->sweep, now_us + TD_SECOND);
}

static bool is_busy(const td_guest *guest) {
    const td_http_connection *c = TD_CONTAINER(guest, td_http_connection, guest);
    if (c->call) return c->call->dispatched;
    /* The daemon would still read a request that has just come, and serve it with no way back. */
    return td_has_unread_bytes(c->fd);
}

static void evict(td_guest *guest) {
    td_http_connection *c = TD_CONTAINER(guest, td_http_connection, guest);
    c->hung_up = true; /* so that it does not linger */
    shutdown(c->fd, SHUT_RDWR);
}

static void on_connection(void *data, struct MHD_Connection *mhd, void **slot,
                          enum MHD_ConnectionNotificationCode event) {
    td_http_listener *l = data;
    td_http *http = l->http;
    td_http_connection *c = *slot;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        /* Closing would not do: a child between fork and exec shares the descriptor. */
        epoll_ctl(http->hangup_fd, EPOLL_CTL_DEL, c->fd, NULL);
        td_list_remove(&c->link);
        td_list_remove(&c->guest.link);
        td_list_remove(&c->handshake.link);
        http->connection_count--;
        l->gate->count--;
        if (!c->hung_up) td_http_linger(l, c->fd);
        free(c);
        return;
    }
    uint64_t now_us = td_now_us();
    c = *slot = td_calloc(1, sizeof *c);
    c->fd = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    c->deadline_us = now_us + http->limits.idle_timeout_s * TD_SECOND;
    td_list_append(&http->connections, &c->link);
    http->connection_count++;
    l->gate->count++;
    c->guest = (td_guest){.is_busy = is_busy, .evict = evict};
    td_acceptor_note_progress(l->gate, &c->guest, now_us);
    if (l->plain_twin) td_http_handshake_begin(l, &c->handshake, mhd);
    td_timer_advance(http->sweep, now_us + TD_SECOND);
    struct epoll_event interest = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = c};
    epoll_ctl(http->hangup_fd, EPOLL_CTL_ADD, c->fd, &interest);
}

void td_http_admit(void *listener, int fd, const struct sockaddr *peer, socklen_t peer_bytes) {
    td_http_listener *l = listener;
    l->vain_runs = 0;
    MHD_add_connection(l->daemon, fd, peer, peer_bytes); /* closes `fd` if it fails */
    td_task_post(l->http->loop, &l->run);
}

td_http *td_http_new(td_loop *loop, const td_net_limits *limits, const td_http_handler *handler) {
    td_http *http = td_malloc(sizeof *http);
    *http = (td_http){.loop = loop, .limits = *limits, .handler = *handler};
    td_list_init(&http->listeners);
    td_list_init(&http->connections);
    td_list_init(&http->porch);
    http->hangup_fd = epoll_create1(EPOLL_CLOEXEC);
    http->hangup_watch = td_watch_new(loop, http->hangup_fd, on_hangups, http);
    http->sweep = td_timer_new(loop, sweep, http);
    return http;
}

void td_http_add_header(td_http *http, const char *name, const char *value) {
    td_wire_put_pair(&http->common_headers, td_str_of(name), td_str_of(value));
}

static td_http_listener *start_daemon(td_http *http, const td_tls_identity *tls,
                                      unsigned max_connections, void *listener_data,
                                      td_error *err) {
    td_http_listener *l = td_calloc(1, sizeof *l);
    l->http = http;
    l->data = listener_data;
    td_list_init(&l->handshakes);
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                     (tls ? MHD_USE_TLS : 0);
#if MHD_VERSION >= 0x01000000
    /* Or it takes a connection in only at its next run, and the gate's count falls behind. */
    flags |= MHD_USE_NO_THREAD_SAFETY;
#endif
    size_t memory_bytes =
        http->limits.max_head_bytes + RESPONSE_HEAD_BYTES + http->common_headers.len;
    struct MHD_OptionItem tls_options[] = {
        {tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, 0, TD_TLS_PRIORITIES},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, tls ? tls->key.ptr : NULL},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, tls ? tls->chain.ptr : NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    /* clang-format off */
    l->daemon = MHD_start_daemon(flags, 0, NULL, NULL, td_http_on_request, l,
        MHD_OPTION_CONNECTION_LIMIT, 2 * max_connections, /* the evicted take a moment to go */
        MHD_OPTION_CONNECTION_TIMEOUT, http->limits.idle_timeout_s,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, memory_bytes,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, l,
        MHD_OPTION_URI_LOG_CALLBACK, td_http_on_url, l,
        MHD_OPTION_NOTIFY_COMPLETED, td_http_on_completed, l,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_STRICT_FOR_CLIENT, (int)td_http_daemon_is_strict(),
        MHD_OPTION_END);
    /* clang-format on */
    if (!l->daemon) {
        td_fail(err, TD_INTERNAL, "cannot start the HTTP server: %s", strerror(errno));
        free(l);
        return NULL;
    }
    int epoll_fd = MHD_get_daemon_info(l->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    l->run = (td_task){.run = run_daemon, .data = l};
    l->watch = td_watch_new(http->loop, epoll_fd, on_daemon_ready, l);
    l->timer = td_timer_new(http->loop, run_daemon, l);
    td_list_append(&http->listeners, &l->link);
    return l;
}

bool td_http_listen(td_http *http, int fd, const td_tls_identity *tls, unsigned max_connections,
                    void *listener_data, td_error *err) {
    td_http_listener *l = start_daemon(http, tls, max_connections, listener_data, err);
    if (l && tls) l->plain_twin = start_daemon(http, NULL, max_connections, listener_data, err);
    if (!l || (tls && !l->plain_twin)) {
        close(fd);
        return false;
    }
    l->gate = &l->acceptor;
    if (tls) l->plain_twin->gate = l->gate;
    l->acceptor = (td_acceptor){
        .on_connection = tls ? td_http_sort : td_http_admit, .data = l, .limit = max_connections};
    td_acceptor_open(&l->acceptor, http->loop, fd);
    return true;
}

void td_http_shed(td_http *http) {
    http->sheds = true;
}

void td_http_drain(td_http *http, td_task *idle) {
    td_http_shed(http);
    http->idle = idle;
    TD_EACH(td_http_listener, l, &http->listeners, link) td_acceptor_close(&l->acceptor);
    /* An upload will be refused when it ends, so it is not worth a long wait. */
    TD_EACH(td_http_connection, c, &http->connections, link) {
        if (c->call && !c->call->dispatched)
            c->deadline_us = TD_MIN(c->deadline_us, td_now_us() + TD_SECOND);
    }
}

size_t td_http_call_count(const td_http *http) {
    return http->call_count;
}

size_t td_http_connection_count(const td_http *http) {
    size_t count = 0; /* by the gates, which count the porch too */
    TD_EACH(td_http_listener, l, &http->listeners, link) count += l->acceptor.count;
    return count;
}

void td_http_free(td_http *http) {
    if (!http) return;
    http->idle = NULL;
    /* The daemon refuses to stop while a connection is suspended. */
    TD_EACH(td_http_connection, c, &http->connections, link) {
        if (c->call) td_http_abandon(c->call);
        td_http_handshake_wake(&c->handshake);
    }
    TD_EACH(td_http_listener, l, &http->listeners, link) {
        td_acceptor_close(&l->acceptor);
        td_watch_free(l->watch);
        td_timer_free(l->timer);
        MHD_stop_daemon(l->daemon);
        td_task_cancel(&l->run);
    }
    /* Only now: a daemon that stops still counts at its gate, and may leave sockets to linger. */
    td_http_clear_porch(http);
    TD_EACH(td_http_listener, l, &http->listeners, link) free(l);
    td_timer_free(http->sweep);
    td_watch_free(http->hangup_watch);
    close(http->hangup_fd);
    td_buf_fini(&http->common_headers);
    free(http);
}
