/* Sockets that wait outside the daemon, on their way in or out. They count as open connections.
 *
 * In: on a TLS port the first byte tells a handshake from plain HTTP, which a second daemon can
 * then answer in words. Out: closing a socket with unread bytes resets it, and the reset overtakes
 * the refusal that the client has yet to read. So those bytes are read first, as in nginx's
 * lingering close. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/http_private.h"

enum { TLS_HANDSHAKE = 22 }; /* a record's first byte (RFC 8446, 5.1) */

typedef struct {
    td_link link;
    td_guest guest;
    td_http_listener *listener;
    int fd;
    td_watch *watch;
    td_timer *deadline;
    struct sockaddr_storage peer;
    socklen_t peer_bytes;
} visitor;

/* Returns the socket, which is then the caller's. */
static int release(visitor *v) {
    int fd = v->fd;
    v->listener->gate->count--;
    td_list_remove(&v->link);
    td_list_remove(&v->guest.link);
    td_watch_free(v->watch);
    td_timer_free(v->deadline);
    free(v);
    return fd;
}

static void dismiss(void *v) {
    close(release(v));
}

static void evict(td_guest *guest) {
    dismiss(TD_CONTAINER(guest, visitor, guest));
}

static visitor *hold(td_http_listener *l, int fd, td_watch_callback *ready, uint64_t wait_us) {
    visitor *v = td_calloc(1, sizeof *v);
    v->listener = l;
    v->fd = fd;
    v->watch = td_watch_new(l->http->loop, fd, ready, v);
    v->deadline = td_timer_new(l->http->loop, dismiss, v);
    td_timer_set(v->deadline, td_now_us() + wait_us);
    td_list_append(&l->http->porch, &v->link);
    l->gate->count++;
    v->guest.evict = evict;
    td_acceptor_note_progress(l->gate, &v->guest, td_now_us());
    return v;
}

static void on_first_byte(void *data, bool readable, bool writable) {
    (void)readable, (void)writable;
    visitor was = *(visitor *)data;
    unsigned char first = 0;
    ssize_t received = recv(was.fd, &first, 1, MSG_PEEK);
    if (td_read_has_ended(received)) dismiss(data);
    if (received <= 0) return;
    td_http_admit(first == TLS_HANDSHAKE ? was.listener : was.listener->plain_twin, release(data),
                  (struct sockaddr *)&was.peer, was.peer_bytes);
}

void td_http_sort(void *listener, int fd, const struct sockaddr *peer, socklen_t peer_bytes) {
    td_http_listener *l = listener;
    visitor *v = hold(l, fd, on_first_byte, l->http->limits.idle_timeout_s * TD_SECOND);
    v->peer_bytes = TD_MIN(peer_bytes, (socklen_t)sizeof v->peer);
    memcpy(&v->peer, peer, v->peer_bytes);
}

static void on_leftovers(void *data, bool readable, bool writable) {
    (void)readable, (void)writable;
    char unwanted[64 * 1024];
    if (td_read_has_ended(recv(((visitor *)data)->fd, unwanted, sizeof unwanted, 0))) dismiss(data);
}

void td_http_linger(td_http_listener *l, int fd) {
    if (!td_has_unread_bytes(fd)) return;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) return;
    shutdown(copy, SHUT_WR);
    hold(l, copy, on_leftovers, TD_HTTP_LINGER_US);
}

void td_http_clear_porch(td_http *http) {
    TD_EACH(visitor, v, &http->porch, link) dismiss(v);
}
