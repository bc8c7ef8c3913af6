/* Keeps the daemon away from TLS handshakes that wait for their client.
 *
 * With epoll, libmicrohttpd 0.9.75 takes a socket for readable until a read of the request finds it
 * empty, which no handshake does. So it would spin on every unfinished one, in every run. Between
 * runs such a connection is therefore suspended, until its socket is ready. */
#include <gnutls/gnutls.h>

#include "net/http_private.h"

void td_http_handshake_begin(td_http_listener *l, td_http_handshake *h,
                             struct MHD_Connection *mhd) {
    *h = (td_http_handshake){.listener = l, .mhd = mhd};
    td_list_append(&l->handshakes, &h->link);
}

void td_http_handshake_wake(td_http_handshake *h) {
    if (!h->watch) return;
    td_watch_free(h->watch);
    h->watch = NULL;
    MHD_resume_connection(h->mhd);
    td_list_append(&h->listener->handshakes, &h->link);
    td_task_post(h->listener->http->loop, &h->listener->run);
}

static void on_ready(void *handshake, bool readable, bool writable) {
    (void)readable, (void)writable;
    td_http_handshake_wake(handshake);
}

static bool is_complete(gnutls_session_t session) {
    char *description = gnutls_session_get_desc(session); /* there is none before */
    bool complete = description != NULL;
    gnutls_free(description);
    return complete;
}

void td_http_park_handshakes(td_http_listener *l) {
    for (td_link *link; (link = td_list_pop(&l->handshakes));) {
        td_http_handshake *h = TD_CONTAINER(link, td_http_handshake, link);
        gnutls_session_t session =
            MHD_get_connection_info(h->mhd, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
        if (is_complete(session)) continue;
        MHD_suspend_connection(h->mhd);
        h->watch = td_watch_new(l->http->loop, td_http_connection_of(h->mhd)->fd, on_ready, h);
        bool must_write = gnutls_record_get_direction(session) == 1;
        td_watch_writable(h->watch, must_write);
        td_watch_readable(h->watch, !must_write);
    }
}
