#include "trial/client.h"

#include <stdlib.h>

#include "base/bar.h"
#include "base/trust.h"
#include "trial/interrupt.h"

enum { MAX_ANSWER_BYTES = 1 << 30, CONNECT_SECONDS = 10, CALL_SECONDS = 3600 };

static size_t receive(char *bytes, size_t size, size_t count, void *body) {
    td_buf_add(body, bytes, size * count);
    return ((td_buf *)body)->len > MAX_ANSWER_BYTES ? 0 : size * count;
}

static struct curl_slist *add_header(struct curl_slist *headers, char *line) {
    headers = curl_slist_append(headers, line);
    free(line);
    return headers;
}

bool td_caller_init(td_caller *c, const td_call *call, td_error *err) {
    CURL *curl = curl_easy_init();
    *c = (td_caller){.curl = curl};
    if (!curl) return td_fail(err, TD_INTERNAL, "libcurl cannot start");
    /* A header with no value keeps libcurl from sending its own. */
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    headers = add_header(headers, td_format("Content-Type:%s", td_str_of(call->content_type).ptr));
    if (call->key) headers = add_header(headers, td_format("Authorization: Bearer %s", call->key));
    for (size_t i = 0; i < TD_COUNT(call->headers); i++)
        if (call->headers[i]) headers = curl_slist_append(headers, call->headers[i]);
    c->headers = headers;
    curl_easy_setopt(curl, CURLOPT_URL, call->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, call->unix_socket);
    if (call->unix_socket) curl_easy_setopt(curl, CURLOPT_PROXY, "");
    const char *ca_file = td_chosen_ca_file();
    if (ca_file) curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, c->problem);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)CALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &c->answer.body);
    if (call->post) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body.len);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->body.ptr ? call->body.ptr : "");
    }
    return true;
}

bool td_caller_conclude(td_caller *c, CURLcode code, td_error *err) {
    long status = 0;
    curl_easy_getinfo(c->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(c->curl, CURLINFO_TOTAL_TIME, &c->answer.ms);
    c->answer.status = (unsigned)status;
    c->answer.ms *= 1000;
    if (c->answer.body.len > MAX_ANSWER_BYTES)
        return td_fail(err, TD_TOO_LARGE, "the answer is over 1 GiB");
    if (code == CURLE_PARTIAL_FILE) return td_fail(err, TD_INTERNAL, "the answer was cut off");
    return code == CURLE_OK ||
           td_fail(err, TD_UNAVAILABLE, "%s", *c->problem ? c->problem : curl_easy_strerror(code));
}

void td_caller_fini(td_caller *c) {
    curl_easy_cleanup(c->curl);
    curl_slist_free_all(c->headers);
    td_buf_fini(&c->answer.body);
}

static int on_tick(void *data, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                   curl_off_t sent) {
    (void)data, (void)to_get, (void)got, (void)to_send, (void)sent;
    td_bars_draw();
    return td_interrupted();
}

static CURLcode perform(CURL *curl) {
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return curl_easy_perform(curl);
}

bool td_call_make(const td_call *call, td_answer *answer, td_error *err) {
    td_caller c;
    bool ok = td_caller_init(&c, call, err) && td_caller_conclude(&c, perform(c.curl), err);
    *answer = c.answer;
    c.answer = (td_answer){0};
    td_caller_fini(&c);
    return ok;
}

char *td_url_segment(const char *text) {
    char *escaped = curl_easy_escape(NULL, text, 0), *copy = td_strdup(escaped ? escaped : "");
    curl_free(escaped);
    return copy;
}
