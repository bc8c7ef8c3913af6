#include "net/http_origin.h"

#include <netinet/in.h>

#include "net/http_private.h"

unsigned td_http_peer_port(const td_http_call *call) {
    const struct sockaddr *peer =
        MHD_get_connection_info(call->mhd, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    if (peer && peer->sa_family == AF_INET)
        return ntohs(((const struct sockaddr_in *)(const void *)peer)->sin_port);
    if (peer && peer->sa_family == AF_INET6)
        return ntohs(((const struct sockaddr_in6 *)(const void *)peer)->sin6_port);
    return 0;
}

const char *td_http_version(const td_http_call *call) {
    return call->chunks_unknown ? MHD_HTTP_VERSION_1_0 : MHD_HTTP_VERSION_1_1;
}
