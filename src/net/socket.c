#include "net/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

enum { RECORD_BYTES = 16 * 1024 };

void td_socket_open(td_socket *s, int fd, gnutls_certificate_credentials_t credentials,
                    const char *protocol) {
    *s = (td_socket){.fd = fd, .handshaking = credentials != NULL};
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (!credentials) return;
    gnutls_datum_t offer = {(unsigned char *)protocol, (unsigned)strlen(protocol)};
    if (gnutls_init(&s->tls, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0 ||
        gnutls_priority_set_direct(s->tls, TD_TLS_PRIORITIES, NULL) < 0 ||
        gnutls_credentials_set(s->tls, GNUTLS_CRD_CERTIFICATE, credentials) < 0 ||
        gnutls_alpn_set_protocols(s->tls, &offer, 1, 0) < 0)
        abort(); /* no memory */
    gnutls_transport_set_int(s->tls, fd);
}

void td_socket_close(td_socket *s) {
    if (s->tls) gnutls_deinit(s->tls);
    close(s->fd);
}

static ssize_t plain_result(ssize_t count) {
    if (count > 0) return count;
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? TD_SOCKET_WAITS : TD_SOCKET_ENDED;
}

/* Whatever else GnuTLS could go on from, such as a renegotiation, we do not take part in. */
static ssize_t tls_result(ssize_t count) {
    if (count > 0) return count;
    return count == GNUTLS_E_AGAIN || count == GNUTLS_E_INTERRUPTED ? TD_SOCKET_WAITS
                                                                    : TD_SOCKET_ENDED;
}

ssize_t td_socket_read(td_socket *s, char *to, size_t room) {
    if (!s->tls) return plain_result(recv(s->fd, to, room, 0));
    if (s->handshaking) {
        int status = gnutls_handshake(s->tls);
        /* Or the client would see only a close, and not that no version or cipher suits us. */
        if (status < 0 && gnutls_error_is_fatal(status))
            (void)gnutls_alert_send_appropriate(s->tls, status);
        if (status < 0) return tls_result(status);
        s->handshaking = false;
    }
    size_t total = 0;
    while (room - total >= RECORD_BYTES) {
        ssize_t count = tls_result(gnutls_record_recv(s->tls, to + total, room - total));
        if (count <= 0) return total ? (ssize_t)total : count;
        total += (size_t)count;
    }
    return (ssize_t)total;
}

ssize_t td_socket_write(td_socket *s, td_str bytes) {
    return s->tls ? tls_result(gnutls_record_send(s->tls, bytes.ptr, bytes.len))
                  : plain_result(send(s->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL));
}

bool td_socket_must_write(const td_socket *s) {
    return s->handshaking && gnutls_record_get_direction(s->tls) == 1;
}

void td_socket_end_writing(td_socket *s) {
    if (s->tls && !s->handshaking) gnutls_bye(s->tls, GNUTLS_SHUT_WR);
    shutdown(s->fd, SHUT_WR);
}
