/* HTTP calls, to the server on trial and to the user's old one. */
#pragma once

#include <curl/curl.h>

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

/* A call that can be made many times. It borrows the call's body, and must not move. */
typedef struct {
    CURL *curl;
    struct curl_slist *headers;
    char problem[CURL_ERROR_SIZE];
    td_answer answer; /* empty its body before the next time */
} td_caller;

/* Call `_fini` either way. */
bool td_caller_init(td_caller *c, const td_call *call, td_error *err);
/* Completes the answer of a transfer that ended with `code`. False if it is not whole. */
bool td_caller_conclude(td_caller *c, CURLcode code, td_error *err);
void td_caller_fini(td_caller *c);

/* Blocks. False if no whole answer came. Free the body either way. */
bool td_call_make(const td_call *call, td_answer *answer, td_error *err);
/* A new string: `text` as one segment of a URL's path. */
char *td_url_segment(const char *text);
