/* What only a log asks about a call. */
#pragma once

#include "net/http.h"

/* 0 on a Unix socket. */
unsigned td_http_peer_port(const td_http_call *call);
/* "HTTP/1.0" or "HTTP/1.1". */
const char *td_http_version(const td_http_call *call);
