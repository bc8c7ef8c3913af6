/* A connected socket that never blocks, with TLS or without. */
#pragma once

#include <gnutls/gnutls.h>

#include "net/tls.h"

typedef struct {
    int fd;
    gnutls_session_t tls; /* NULL for none */
    bool handshaking;
} td_socket;

/* What a read or a write gives in place of a count. */
enum { TD_SOCKET_ENDED = -1, TD_SOCKET_WAITS = 0 };

/* Takes `fd`. With `credentials`, which it borrows, it offers `protocol` by ALPN. */
void td_socket_open(td_socket *s, int fd, gnutls_certificate_credentials_t credentials,
                    const char *protocol);
void td_socket_close(td_socket *s);
/* Advances the handshake first. Leaves nothing behind that polling would miss, given `room` for a
 * record of 16 KiB. */
ssize_t td_socket_read(td_socket *s, char *to, size_t room);
/* After TD_SOCKET_WAITS, the next call must offer the same bytes. */
ssize_t td_socket_write(td_socket *s, td_str bytes);
/* Whether a read waits for the socket to become writable, as a handshake may. */
bool td_socket_must_write(const td_socket *s);
/* Tells the peer that nothing more will come. */
void td_socket_end_writing(td_socket *s);
