/* HTTP calls, to the server on trial and to the user's old one. They block. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct {
    const char *url;
    const char *unix_socket; /* or NULL */
    const char *key;         /* or NULL */
    bool post;
    td_str body;
    const char *content_type; /* or NULL for none, as `curl -T` sends */
    const char *headers[2];   /* further lines, or NULL */
} td_call;

typedef struct {
    unsigned status;
    td_buf body;
    double ms;
} td_answer;

/* False if no whole answer came. Free the body either way. */
bool td_call_make(const td_call *call, td_answer *answer, td_error *err);
/* A new string: `text` as one segment of a URL's path. */
char *td_url_segment(const char *text);
