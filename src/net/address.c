#include "net/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* Leaves the port, or nothing, in `authority`. */
static td_str cut_host(td_str *authority) {
    if (!td_str_starts_i(*authority, "[")) return td_str_cut(authority, ':');
    td_str_cut(authority, '[');
    td_str host = td_str_cut(authority, ']');
    if (td_str_starts_i(*authority, ":")) td_str_cut(authority, ':');
    return host;
}

static const char *unix_path(const td_address *a) {
    return a->socket.ss_family == AF_UNIX ? ((const struct sockaddr_un *)&a->socket)->sun_path
                                          : NULL;
}

static bool unix_address_of(td_address *a, td_str path, td_error *err) {
    struct sockaddr_un named = {.sun_family = AF_UNIX};
    if (path.len >= sizeof named.sun_path)
        return td_fail(err, TD_INVALID, "the socket's path '%.*s' is over the limit of %zu bytes",
                       TD_STR_ARG(path), sizeof named.sun_path - 1);
    memcpy(named.sun_path, path.ptr, path.len);
    *a = (td_address){.length = sizeof named};
    memcpy(&a->socket, &named, sizeof named);
    snprintf(a->url, sizeof a->url, "unix:%s", named.sun_path);
    return true;
}

bool td_address_of(td_address *a, const td_endpoint *e, td_error *err) {
    if (e->path.len) return unix_address_of(a, e->path, err);
    td_str host = e->host;
    if (td_str_starts_i(host, "[")) {
        td_str bracketed = host;
        host = cut_host(&bracketed);
    }
    char *name = td_str_dup(host), service[8];
    snprintf(service, sizeof service, "%u", e->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *all = NULL;
    int status = getaddrinfo(name, service, &hints, &all);
    if (status == 0 && all) {
        /* IPv4 where a name has both, as clients of "localhost" expect. */
        const struct addrinfo *chosen = all;
        for (const struct addrinfo *i = all; i && chosen->ai_family != AF_INET; i = i->ai_next)
            if (i->ai_family == AF_INET) chosen = i;
        *a = (td_address){.length = chosen->ai_addrlen, .tls = e->tls};
        memcpy(&a->socket, chosen->ai_addr, a->length);
        bool v6 = strchr(name, ':') != NULL;
        snprintf(a->url, sizeof a->url, "http%s://%s%s%s:%u", e->tls ? "s" : "", v6 ? "[" : "",
                 name, v6 ? "]" : "", e->port);
        freeaddrinfo(all);
    } else {
        td_fail(err, TD_INVALID, "cannot find the host '%s': %s", name, gai_strerror(status));
    }
    free(name);
    return status == 0;
}

bool td_endpoint_parse(td_endpoint *e, const char *url, td_error *err) {
    td_str rest = td_str_of(url);
    *e = (td_endpoint){.tls = td_str_starts_i(rest, "https://")};
    bool valid = false;
    if (td_str_starts_i(rest, "unix:")) {
        e->path = td_str_of(url + strlen("unix:"));
        valid = e->path.len > 0;
    } else {
        if (e->tls || td_str_starts_i(rest, "http://")) rest = td_str_of(strchr(url, '/') + 2);
        td_str authority = td_str_cut(&rest, '/');
        e->host = cut_host(&authority);
        int64_t port = 0;
        valid =
            !rest.len && e->host.len &&
            (!authority.len || (td_str_to_int(authority, &port) && port > 0 && port <= UINT16_MAX));
        e->port = (unsigned)port;
    }
    return valid || td_fail(err, TD_INVALID,
                            "expected an address such as http://127.0.0.1:8080, got '%s'", url);
}

bool td_address_eq(const td_address *a, const td_address *b) {
    return a->length == b->length && memcmp(&a->socket, &b->socket, a->length) == 0;
}

static bool is_loopback_v4(struct in_addr address) {
    return ntohl(address.s_addr) >> 24 == 127;
}

bool td_address_is_loopback(const td_address *a) {
    if (unix_path(a)) return true;
    if (a->socket.ss_family == AF_INET)
        return is_loopback_v4(((const struct sockaddr_in *)&a->socket)->sin_addr);
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)&a->socket)->sin6_addr);
}

td_peer_name td_peer_name_of(const struct sockaddr *peer) {
    td_peer_name name = {.host = "-"};
    if (peer && peer->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)peer;
        inet_ntop(AF_INET, &v4->sin_addr, name.host, sizeof name.host);
        name.port = ntohs(v4->sin_port);
    } else if (peer && peer->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const void *)peer;
        inet_ntop(AF_INET6, &v6->sin6_addr, name.host, sizeof name.host);
        name.port = ntohs(v6->sin6_port);
    }
    return name;
}

bool td_authority_is_loopback(td_str authority) {
    td_str host = cut_host(&authority);
    if (td_str_is(host, "127.0.0.1") || td_str_is_i(host, "localhost") ||
        td_str_ends_i(host, ".localhost") || td_str_is(host, "::1"))
        return true;
    char *text = td_str_dup(host);
    struct in_addr address;
    bool loopback = inet_pton(AF_INET, text, &address) == 1 && is_loopback_v4(address);
    free(text);
    return loopback;
}

void td_address_unlink(const td_address *a) {
    if (unix_path(a)) unlink(unix_path(a));
}

/* A killed server leaves its socket's file. Any other file, or a socket in use, must stay. */
static void remove_dead_socket(const td_address *a) {
    struct stat info;
    if (!unix_path(a) || lstat(unix_path(a), &info) != 0 || !S_ISSOCK(info.st_mode)) return;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return;
    if (connect(fd, (const struct sockaddr *)&a->socket, a->length) != 0 && errno == ECONNREFUSED)
        td_address_unlink(a);
    close(fd);
}

int td_address_listen(const td_address *a, td_error *err) {
    remove_dead_socket(a);
    int fd = socket(a->socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, (const struct sockaddr *)&a->socket, a->length) == 0 && listen(fd, 65535) == 0)
        return fd;
    int cause = errno;
    td_fail(err, TD_INTERNAL, "cannot listen on %s: %s", a->url, strerror(cause));
    if (fd >= 0) close(fd);
    errno = cause;
    return -1;
}
