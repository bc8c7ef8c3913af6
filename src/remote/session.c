#include "remote/session.h"

#include <stdlib.h>

#include "base/bar.h"
#include "base/clock.h"
#include "remote/explain.h"

enum { MAX_REFUSAL_BYTES = 1 << 20, MAX_DOCUMENT_BYTES = 64 << 20 };

static unsigned status_of(const td_session *s) {
    long status = 0;
    curl_easy_getinfo(s->caller.curl, CURLINFO_RESPONSE_CODE, &status);
    return (unsigned)status;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static size_t on_data(char *bytes, size_t one, size_t len, void *data) {
    (void)one;
    td_session *s = data;
    if (status_of(s) / 100 != 2) {
        td_buf_add(&s->caller.answer.body, bytes, len);
        return s->caller.answer.body.len < MAX_REFUSAL_BYTES ? len : 0;
    }
    s->is_stopped = !s->receive(s->data, (td_str){bytes, len}, s->err);
    s->moved_us = td_now_us(); /* a slow reader is not the server's silence */
    return s->is_stopped ? 0 : len;
}

/* libcurl calls at least once a second. */
static int on_tick(void *data, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                   curl_off_t sent) {
    (void)to_get, (void)to_send;
    td_session *s = data;
    td_bars_draw();
    uint64_t now_us = td_now_us();
    if (got + sent != s->moved_bytes) s->moved_us = now_us;
    s->moved_bytes = got + sent;
    double limit_s = s->target->timeout_s;
    if (limit_s == 0 || (double)(now_us - s->moved_us) < limit_s * TD_SECOND) return 0;
    s->is_stopped =
        !td_fail(s->err, TD_EXPIRED, "%s was silent for %g s; --timeout sets that limit",
                 s->target->shown, limit_s);
    return 1;
}

bool td_session_init(td_session *s, const td_target *target, const td_str *body,
                     const char *content_type, td_error *err) {
    *s = (td_session){.target = target};
    td_call call = {.url = target->url,
                    .unix_socket = target->unix_socket,
                    .key = target->key,
                    .post = body != NULL,
                    .body = body ? *body : TD_STR(""),
                    .content_type = content_type};
    if (!td_caller_init(&s->caller, &call, err)) return false;
    CURL *curl = s->caller.curl;
    /* A proxy would get the key, and has a loopback of its own. */
    if (target->is_local) curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (target->cacert) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, target->cacert);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (target->insecure) {
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); /* a model may be named ".." */
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, 0L);    /* a stream may go on for ever */
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, s);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, s);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return true;
}

bool td_session_call(td_session *s, const char *path, td_receiver *receive, void *data,
                     td_error *err) {
    s->receive = receive;
    s->data = data;
    s->err = err;
    s->is_stopped = false;
    s->moved_us = td_now_us();
    td_answer *answer = &s->caller.answer;
    answer->body.len = 0;
    char *url = td_format("%s%s", s->target->url, path);
    curl_easy_setopt(s->caller.curl, CURLOPT_URL, url);
    free(url);
    CURLcode code = curl_easy_perform(s->caller.curl);
    answer->status = status_of(s);
    if (s->is_stopped) return false;
    if (answer->status >= 300) return td_explain_refusal(s->target, &s->caller, err);
    return code == CURLE_OK || td_explain_breakdown(s->target, &s->caller, code, err);
}

static bool collect(void *text, td_str piece, td_error *err) {
    td_buf_add_str(text, piece);
    return ((td_buf *)text)->len <= MAX_DOCUMENT_BYTES ||
           td_fail(err, TD_TOO_LARGE, "the server's answer is over %d MiB",
                   MAX_DOCUMENT_BYTES >> 20);
}

json_t *td_session_get_json(td_session *s, const char *path, td_error *err) {
    td_buf text = {0};
    json_t *doc = NULL;
    if (td_session_call(s, path, collect, &text, err)) {
        doc = json_loadb(td_buf_str(&text).ptr, text.len, JSON_ALLOW_NUL, NULL);
        if (!doc) td_explain_wrong_api(s->target, err);
    }
    td_buf_fini(&text);
    return doc;
}

void td_session_fini(td_session *s) {
    td_caller_fini(&s->caller);
}
