/* Where to listen. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"
#include "base/str.h"

typedef struct {
    struct sockaddr_storage socket;
    socklen_t length;
    char url[300]; /* for people */
} td_address;

/* Resolves `host`, which may block. */
bool td_address_of(td_address *a, td_str host, unsigned port, td_error *err);
/* Reads http://HOST[:PORT], where an IPv6 host stands in brackets. `port` stays if there is none.
 */
bool td_address_split(const char *url, td_str *host, unsigned *port, td_error *err);
bool td_address_eq(const td_address *a, const td_address *b);
bool td_address_is_loopback(const td_address *a);
/* A listening socket, or -1. */
int td_address_listen(const td_address *a, td_error *err);

/* Whether a Host header, or an origin after its scheme, can only mean this machine. */
bool td_authority_is_loopback(td_str authority);
