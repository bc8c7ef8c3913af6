/* Finds the parts of a multipart/form-data body (RFC 7578) that is wholly in memory, and copies
 * nothing. libmicrohttpd's reader would copy, and it refuses what real clients send: names without
 * quotes, as .NET writes them, and boundaries of one character. */
#pragma once

#include "base/str.h"

enum { TD_MULTIPART_MAX_BOUNDARY = 200 };

typedef struct {
    char delimiter[4 + TD_MULTIPART_MAX_BOUNDARY]; /* CRLF, two hyphens, the boundary */
    size_t delimiter_bytes;
    td_str rest;   /* after the last delimiter read */
    bool complete; /* the closing delimiter was reached */
} td_multipart;

typedef struct {
    td_str name, content_type, content;
    bool is_file;
} td_part;

void td_multipart_init(td_multipart *m, td_str content_type, td_str body);
/* False at the end and on a malformed body; `complete` tells which. */
bool td_multipart_next(td_multipart *m, td_part *part);
