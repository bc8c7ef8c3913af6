/* Where to listen. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"
#include "base/str.h"

typedef struct {
    struct sockaddr_storage socket;
    socklen_t length;
    bool tls;
    char url[300]; /* for people */
} td_address;

/* An address as it is written. */
typedef struct {
    td_str path; /* of a Unix socket; if empty, the rest counts */
    td_str host;
    unsigned port; /* 0 if left out */
    bool tls;
} td_endpoint;

/* Reads http://HOST[:PORT], https://HOST[:PORT] or unix:PATH. An IPv6 host stands in brackets. */
bool td_endpoint_parse(td_endpoint *e, const char *url, td_error *err);
/* Resolves the host, which may block. */
bool td_address_of(td_address *a, const td_endpoint *e, td_error *err);
/* Whether they are one place, with TLS or without. */
bool td_address_eq(const td_address *a, const td_address *b);
/* True of a Unix socket too. */
bool td_address_is_loopback(const td_address *a);
/* A listening socket; or -1, with `errno` set too. */
int td_address_listen(const td_address *a, td_error *err);
/* Removes the file of a Unix socket that was listened on. */
void td_address_unlink(const td_address *a);

typedef struct {
    char host[64]; /* "-" unless it has an IP address */
    unsigned port; /* 0 likewise */
} td_peer_name;

/* Accepts NULL. */
td_peer_name td_peer_name_of(const struct sockaddr *peer);

/* Whether a Host header, or an origin after its scheme, can only mean this machine. */
bool td_authority_is_loopback(td_str authority);
