/* Accepts connections, up to a limit. Loop thread only.
 * Whenever it cannot take one, for its limit or the system's, it stops listening for a moment and
 * the clients wait in the kernel's backlog: it neither spins nor stays deaf.
 *
 * Idle and trickling connections must not keep others out, so at the limit a new one takes the
 * place of the one that has gone longest without progress, if that is a second or more. */
#pragma once

#include "io/loop.h"

/* A connection, as its acceptor sees it. When it closes, the owner removes `link`. */
typedef struct td_guest {
    /* Whether it is being served, rather than awaited. NULL for never. */
    bool (*is_busy)(const struct td_guest *guest);
    /* Closes it, at once or within a moment. */
    void (*evict)(struct td_guest *guest);

    td_link link;
    uint64_t progress_us;
    size_t upload_bytes; /* since then */
} td_guest;

typedef struct {
    /* Set by the owner before `open`. The callback takes `fd`, which is non-blocking. */
    void (*on_connection)(void *data, int fd, const struct sockaddr *peer, socklen_t peer_bytes);
    void *data;
    unsigned limit;
    unsigned count; /* the owner keeps it: connections that are open */

    int fd;
    td_watch *watch; /* NULL when closed */
    td_timer *retry;
    td_link guests;             /* the longest without progress first */
    uint64_t quiet_until_us[2]; /* about waiting, and about evicting */
} td_acceptor;

/* Takes `fd`, a listening socket. */
void td_acceptor_open(td_acceptor *a, td_loop *loop, int fd);
/* Does nothing to a closed one. */
void td_acceptor_close(td_acceptor *a);
/* For a connection that has just opened, or begun or ended a request. */
void td_acceptor_note_progress(td_acceptor *a, td_guest *guest, uint64_t now_us);
/* Every 16 KiB of a request's body is progress too. */
void td_acceptor_note_upload(td_acceptor *a, td_guest *guest, size_t bytes);
/* Whether a connection's client has sent what its owner is yet to read. */
bool td_has_unread_bytes(int fd);
