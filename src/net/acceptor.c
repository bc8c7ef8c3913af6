#include "net/acceptor.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"

enum { ACCEPTS_PER_TURN = 64 };
#define RETRY_US (20 * TD_MS)

static void back_off(td_acceptor *a, const char *why) {
    uint64_t now_us = td_now_us();
    td_watch_readable(a->watch, false);
    td_timer_set(a->retry, now_us + RETRY_US);
    if (now_us < a->quiet_until_us) return;
    td_log(TD_WARN, "New connections must wait, with %u open: %s", a->count, why);
    a->quiet_until_us = now_us + 10 * TD_SECOND;
}

static void on_ready(void *data, bool readable, bool writable) {
    (void)readable, (void)writable;
    td_acceptor *a = data;
    if (a->count >= a->limit) back_off(a, "that is the limit; see max_connections");
    for (int i = 0; i < ACCEPTS_PER_TURN && a->count < a->limit; i++) {
        struct sockaddr_storage peer = {0};
        socklen_t peer_bytes = sizeof peer;
        int fd =
            accept4(a->fd, (struct sockaddr *)&peer, &peer_bytes, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno != EAGAIN && errno != ECONNABORTED) back_off(a, strerror(errno));
            return;
        }
        a->on_connection(a->data, fd, (struct sockaddr *)&peer, peer_bytes);
    }
}

static void listen_again(void *data) {
    td_watch_readable(((td_acceptor *)data)->watch, true);
}

void td_acceptor_open(td_acceptor *a, td_loop *loop, int fd) {
    a->fd = fd;
    a->watch = td_watch_new(loop, fd, on_ready, a);
    a->retry = td_timer_new(loop, listen_again, a);
}

void td_acceptor_close(td_acceptor *a) {
    if (!a->watch) return;
    td_watch_free(a->watch);
    td_timer_free(a->retry);
    a->watch = NULL;
    close(a->fd);
}
