/* Accepts connections, up to a limit. Loop thread only.
 * Whenever it cannot take one, for its limit or the system's, it stops listening for a moment and
 * the clients wait in the kernel's backlog: it neither spins nor stays deaf. */
#pragma once

#include "io/loop.h"

typedef struct {
    /* Set by the owner before `open`. The callback takes `fd`, which is non-blocking. */
    void (*on_connection)(void *data, int fd, const struct sockaddr *peer, socklen_t peer_bytes);
    void *data;
    unsigned limit;
    unsigned count; /* the owner keeps it: connections that are open */

    int fd;
    td_watch *watch; /* NULL when closed */
    td_timer *retry;
    uint64_t quiet_until_us;
} td_acceptor;

/* Takes `fd`, a listening socket. */
void td_acceptor_open(td_acceptor *a, td_loop *loop, int fd);
/* Does nothing to a closed one. */
void td_acceptor_close(td_acceptor *a);
