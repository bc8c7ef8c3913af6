#include "net/acceptor.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"

enum { ACCEPTS_PER_TURN = 64, PROGRESS_BYTES = 16 * 1024 };
#define RETRY_US (20 * TD_MS)
#define PATIENCE_US TD_SECOND
#define QUIET_US (10 * TD_SECOND)

static void back_off(td_acceptor *a, const char *why, const char *mend) {
    uint64_t now_us = td_now_us();
    td_watch_readable(a->watch, false);
    td_timer_set(a->retry, now_us + RETRY_US);
    if (td_log_may_repeat(&a->quiet_until_us[0], QUIET_US, now_us))
        td_log(TD_WARN, "New connections must wait, with %u open: %s%s", a->count, why, mend);
}

void td_acceptor_note_progress(td_acceptor *a, td_guest *guest, uint64_t now_us) {
    td_list_remove(&guest->link);
    td_list_append(&a->guests, &guest->link);
    guest->progress_us = now_us;
    guest->upload_bytes = 0;
}

void td_acceptor_note_upload(td_acceptor *a, td_guest *guest, size_t bytes) {
    guest->upload_bytes += bytes;
    if (guest->upload_bytes >= PROGRESS_BYTES) td_acceptor_note_progress(a, guest, td_now_us());
}

bool td_has_unread_bytes(int fd) {
    char unread = 0;
    return recv(fd, &unread, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

static td_guest *find_stalled(td_acceptor *a) {
    /* Those evicted hold their descriptors for a moment more. */
    if (a->count > a->limit + a->limit / 16) return NULL;
    uint64_t now_us = td_now_us();
    while (!td_list_empty(&a->guests)) {
        td_guest *guest = TD_CONTAINER(a->guests.next, td_guest, link);
        if (now_us < guest->progress_us + PATIENCE_US) break;
        if (!guest->is_busy || !guest->is_busy(guest)) return guest;
        td_acceptor_note_progress(a, guest, now_us);
    }
    return NULL;
}

static void evict(td_acceptor *a, td_guest *guest) {
    if (td_log_may_repeat(&a->quiet_until_us[1], QUIET_US, td_now_us()))
        td_log(TD_WARN,
               "Idle and stalled connections are being closed to make room, with %u open: that is "
               "the limit; see max_connections and 'ulimit -n'",
               a->count);
    td_list_remove(&guest->link);
    guest->evict(guest);
}

static void on_ready(void *data, bool readable, bool writable) {
    (void)readable, (void)writable;
    td_acceptor *a = data;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        bool is_full = a->count >= a->limit;
        td_guest *stalled = is_full ? find_stalled(a) : NULL;
        if (is_full && !stalled) {
            /* Only before the first accept is it known that somebody waits. */
            if (i == 0) back_off(a, "that is the limit", "; see max_connections and 'ulimit -n'");
            return;
        }
        struct sockaddr_storage peer = {0};
        socklen_t peer_bytes = sizeof peer;
        int fd =
            accept4(a->fd, (struct sockaddr *)&peer, &peer_bytes, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno != EAGAIN && errno != ECONNABORTED)
                back_off(a, strerror(errno), errno == EMFILE ? "; raise 'ulimit -n'" : "");
            return;
        }
        if (stalled) evict(a, stalled);
        a->on_connection(a->data, fd, (struct sockaddr *)&peer, peer_bytes);
    }
}

static void listen_again(void *data) {
    td_watch_readable(((td_acceptor *)data)->watch, true);
}

void td_acceptor_open(td_acceptor *a, td_loop *loop, int fd) {
    a->fd = fd;
    td_list_init(&a->guests);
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
