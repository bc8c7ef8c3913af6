/* torchd-otlp posts the server's spans to a collector, as OTLP/HTTP. trace/courier.h says what they
 * tell each other. No message here holds the collector's URL or headers. */
#pragma once

#include <curl/curl.h>
#include <jansson.h>

#include "base/buf.h"

/* encode.c: adds the body of an export request. `epoch_us` is the wall time at which `td_now_us`
 * was 0. */
void td_otlp_encode(td_str records, json_t *resource, uint64_t epoch_us, td_buf *out);

/* post.c */
typedef struct {
    CURL *curl; /* keeps its connection */
    struct curl_slist *headers;
    bool gzip;
    td_buf answer;
    char cause[CURL_ERROR_SIZE];
} td_collector;

/* It must not move afterwards. */
void td_collector_init(td_collector *c, const json_t *job);
void td_collector_fini(td_collector *c);
/* One try. Returns a new reference to the verdict. */
json_t *td_collector_post(td_collector *c, td_str body);
