/* Reads its job as JSON on standard input, and answers on descriptor 3: see model/helper.h. */
#include <signal.h>

#include "base/json.h"
#include "base/url.h"
#include "fetch/fetch.h"

enum { ANSWER_FD = 3 };

static uint64_t number(const json_t *doc, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(doc, key));
}

int main(void) {
    signal(SIGPIPE, SIG_IGN);
    json_t *doc = json_loadf(stdin, 0, NULL);
    td_fetch_job job = {
        .url = td_json_get_text(doc, "url"),
        .allowed_urls = td_json_get_text(doc, "allowed_urls"),
        .store = td_json_get_text(doc, "store"),
        .scratch = td_json_get_text(doc, "scratch"),
        .in_use = json_object_get(doc, "in_use"),
        .sign = json_is_true(json_object_get(doc, "sign")),
        .stale_is_fine = json_is_true(json_object_get(doc, "stale_is_fine")),
        .has_bar = json_is_true(json_object_get(doc, "has_bar")),
        .max_bytes = number(doc, "max_bytes"),
        .timeout_s = number(doc, "timeout_s"),
    };
    if (!job.url || !job.store || !job.scratch || curl_global_init(CURL_GLOBAL_DEFAULT) != 0) {
        fputs("torchd-fetch is for torchd to run\n", stderr);
        json_decref(doc);
        return 2;
    }
    td_error err;
    json_t *answer = td_is_hub_url(job.url)      ? td_fetch_from_hub(&job, &err)
                     : td_is_google_url(job.url) ? td_fetch_from_google(&job, &err)
                                                 : td_fetch(&job, &err);
    if (!answer)
        answer = json_pack("{so sb}", "error", td_json_text(err.message), "forbidden",
                           err.code == TD_FORBIDDEN);
    int status = json_dumpfd(answer, ANSWER_FD, JSON_COMPACT) != 0;
    json_decref(answer);
    json_decref(doc);
    curl_global_cleanup();
    return status;
}
