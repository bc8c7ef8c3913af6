/* One export request, and what its answer means. Redirects are not followed: the headers would go
 * along. */
#include <inttypes.h>
#include <otlp.pb-c.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/gzip.h"
#include "base/json.h"
#include "base/trust.h"
#include "otlp/otlp.h"

enum { MAX_ANSWER_BYTES = 64 * 1024, MAX_RETRY_AFTER_S = 3600 };

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static size_t on_answer(char *bytes, size_t one, size_t len, void *answer) {
    (void)one;
    td_buf *kept = answer;
    if (kept->len < MAX_ANSWER_BYTES) td_buf_add(kept, bytes, len);
    return len;
}

static void add_header(td_collector *c, const char *name, const char *value) {
    char *line = td_format("%s: %s", name, value);
    c->headers = curl_slist_append(c->headers, line);
    free(line);
}

void td_collector_init(td_collector *c, const json_t *job) {
    *c = (td_collector){.curl = curl_easy_init(),
                        .gzip = json_is_true(json_object_get(job, "gzip"))};
    add_header(c, "Content-Type", "application/x-protobuf");
    add_header(c, "Expect", ""); /* or libcurl spends a round trip on asking for leave */
    if (c->gzip) add_header(c, "Content-Encoding", "gzip");
    const char *name = NULL, *ca_file = td_json_get_text(job, "ca_file");
    json_t *value = NULL, *headers = json_object_get(job, "headers");
    json_object_foreach(headers, name, value) add_header(c, name, json_string_value(value));
    curl_easy_setopt(c->curl, CURLOPT_URL, td_json_get_text(job, "url"));
    curl_easy_setopt(c->curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(c->curl, CURLOPT_HTTPHEADER, c->headers);
    curl_easy_setopt(c->curl, CURLOPT_USERAGENT, "torchd/" TORCHD_VERSION);
    curl_easy_setopt(c->curl, CURLOPT_TIMEOUT_MS,
                     (long)json_integer_value(json_object_get(job, "timeout_ms")));
    curl_easy_setopt(c->curl, CURLOPT_ERRORBUFFER, c->cause);
    curl_easy_setopt(c->curl, CURLOPT_WRITEFUNCTION, on_answer);
    curl_easy_setopt(c->curl, CURLOPT_WRITEDATA, &c->answer);
    if (!ca_file) ca_file = td_system_ca_file();
    if (ca_file) curl_easy_setopt(c->curl, CURLOPT_CAINFO, ca_file);
}

void td_collector_fini(td_collector *c) {
    curl_easy_cleanup(c->curl);
    curl_slist_free_all(c->headers);
    td_buf_fini(&c->answer);
}

/* Takes `problem`. */
static json_t *verdict_new(bool delivered, bool may_retry, char *problem) {
    json_t *verdict = json_pack("{sb sb so*}", "delivered", delivered, "may_retry", may_retry,
                                "problem", problem ? td_json_text(problem) : NULL);
    free(problem);
    return verdict;
}

static json_t *read_receipt(td_str answer) {
    Otlp__Receipt *receipt = otlp__receipt__unpack(NULL, answer.len, (const uint8_t *)answer.ptr);
    const Otlp__PartialSuccess *partial = receipt ? receipt->partial_success : NULL;
    int64_t rejected = partial ? TD_MAX(partial->rejected_spans, 0) : 0;
    json_t *verdict = verdict_new(
        true, false,
        rejected ? td_format("it rejected %" PRId64 ": %.200s", rejected, partial->message) : NULL);
    json_object_set_new(verdict, "rejected", json_integer(rejected));
    if (receipt) otlp__receipt__free_unpacked(receipt, NULL);
    return verdict;
}

static json_t *read_refusal(CURL *curl, long status) {
    const char *hint = status == 401 || status == 403 ? "; check trace_headers"
                       : status == 404 || status == 405 || status / 100 == 3
                           ? "; check the endpoint, whose path is usually /v1/traces"
                           : "";
    /* The protocol allows another try after no other status. */
    bool may_retry = status == 429 || (status >= 502 && status <= 504);
    json_t *verdict = verdict_new(false, may_retry, td_format("it answered %ld%s", status, hint));
    struct curl_header *header = NULL;
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
    seconds = TD_MIN(seconds, MAX_RETRY_AFTER_S);
    /* libcurl also gives 0 for what is no time, which must not spend every try at once. */
    bool says_zero =
        curl_easy_header(curl, "Retry-After", 0, CURLH_HEADER, -1, &header) == CURLHE_OK &&
        strcmp(header->value, "0") == 0;
    if (seconds > 0 || says_zero)
        json_object_set_new(verdict, "retry_after_us",
                            json_integer(seconds * (json_int_t)TD_SECOND));
    return verdict;
}

json_t *td_collector_post(td_collector *c, td_str body) {
    td_buf packed = {0};
    if (c->gzip) {
        td_deflate(body, TD_GZIP, &packed);
        body = td_buf_str(&packed);
    }
    c->answer.len = 0;
    curl_easy_setopt(c->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
    curl_easy_setopt(c->curl, CURLOPT_POSTFIELDS, body.ptr);
    CURLcode result = curl_easy_perform(c->curl);
    td_buf_fini(&packed);
    long status = 0;
    curl_easy_getinfo(c->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status >= 300) return read_refusal(c->curl, status);
    /* Even if the rest of the answer broke off: another try would double the spans. */
    if (status >= 200) return read_receipt(td_buf_str(&c->answer));
    return verdict_new(false, true, td_strdup(*c->cause ? c->cause : curl_easy_strerror(result)));
}
