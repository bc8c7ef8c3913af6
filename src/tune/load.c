#include "tune/load.h"

#include <stdlib.h>
#include <time.h>

#include "base/clock.h"

/* So that a slow model's rate does not rest on one batch. */
enum { LEAST_ROUNDS = 3, POLL_MS = 100, QUOTED_BYTES = 600 };

typedef struct {
    td_caller caller;
    uint64_t sent_us;
    bool is_warm;
} client;

typedef struct {
    const td_load_plan *plan;
    CURLM *multi;
    client *clients;
    unsigned cold; /* clients that have had no answer yet */
    uint64_t warm_us, started_us, ended_us;
    clock_t started_cpu;
    td_buf latencies; /* in ms, as doubles */
    size_t answers;
} run;

static bool send_request(run *r, client *c, td_error *err) {
    c->caller.answer.body.len = 0;
    c->sent_us = td_now_us();
    CURLMcode code = curl_multi_add_handle(r->multi, c->caller.curl);
    return code == CURLM_OK || td_fail(err, TD_INTERNAL, "%s", curl_multi_strerror(code));
}

/* The measured span runs from one answer to another, so no request is counted in part. */
static void count_answer(run *r, client *c) {
    uint64_t now_us = td_now_us();
    r->cold -= !c->is_warm;
    c->is_warm = true;
    if (!r->started_us) {
        if (r->cold || now_us < r->warm_us) return;
        r->started_us = now_us;
        r->started_cpu = clock();
        return;
    }
    double ms = (double)(now_us - c->sent_us) / 1e3;
    td_buf_add(&r->latencies, &ms, sizeof ms);
    /* Whole rounds: a batch's answers come together, and a part of them would cost no time. */
    bool is_round = ++r->answers % r->plan->clients == 0;
    if (is_round && r->answers >= (size_t)LEAST_ROUNDS * r->plan->clients &&
        (double)(now_us - r->started_us) >= r->plan->seconds * 1e6)
        r->ended_us = now_us;
}

static bool take_answer(run *r, CURL *curl, CURLcode code, td_error *err) {
    char *owner = NULL;
    curl_easy_getinfo(curl, CURLINFO_PRIVATE, &owner);
    client *c = (client *)(void *)owner;
    curl_multi_remove_handle(r->multi, curl);
    if (!td_caller_conclude(&c->caller, code, err)) return false;
    const td_answer *a = &c->caller.answer;
    if (a->status >= 400) {
        td_str quoted = td_buf_str(&a->body);
        quoted.len = TD_MIN(quoted.len, (size_t)QUOTED_BYTES);
        return td_fail(err, TD_MODEL_FAILED, "a request got %u: %.*s", a->status,
                       TD_STR_ARG(td_str_trim(quoted)));
    }
    count_answer(r, c);
    return r->ended_us || send_request(r, c, err);
}

static bool drive(run *r, td_error *err) {
    while (!r->ended_us) {
        if (!r->plan->goes_on(r->plan->data)) return td_fail(err, TD_WITHDRAWN, "interrupted");
        int count = 0;
        CURLMcode code = curl_multi_poll(r->multi, NULL, 0, POLL_MS, NULL);
        if (code == CURLM_OK) code = curl_multi_perform(r->multi, &count);
        if (code != CURLM_OK) return td_fail(err, TD_INTERNAL, "%s", curl_multi_strerror(code));
        for (const CURLMsg *m; !r->ended_us && (m = curl_multi_info_read(r->multi, &count));)
            if (!take_answer(r, m->easy_handle, m->data.result, err)) return false;
    }
    return true;
}

static int compare_doubles(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static td_load_figures summarise(const run *r) {
    double seconds = (double)(r->ended_us - r->started_us) / 1e6;
    double cpu_seconds = (double)(clock() - r->started_cpu) / CLOCKS_PER_SEC;
    double *ms = (double *)(void *)r->latencies.ptr;
    qsort(ms, r->answers, sizeof *ms, compare_doubles);
    return (td_load_figures){.clients = r->plan->clients,
                             .answers = r->answers,
                             .per_second = (double)r->answers / seconds,
                             .p50_ms = ms[(r->answers - 1) / 2],
                             .p99_ms = ms[(r->answers * 99 - 1) / 100],
                             .client_cpu = cpu_seconds / seconds};
}

bool td_load_measure(const td_load_plan *plan, td_load_figures *figures, td_error *err) {
    run r = {.plan = plan,
             .multi = curl_multi_init(),
             .clients = td_calloc(plan->clients, sizeof *r.clients),
             .cold = plan->clients,
             .warm_us = td_now_us() + (uint64_t)(plan->seconds * 1e6 / 4)};
    bool ok = r.multi || td_fail(err, TD_INTERNAL, "libcurl cannot start");
    if (ok) curl_multi_setopt(r.multi, CURLMOPT_MAXCONNECTS, (long)plan->clients);
    unsigned made = 0;
    while (ok && made < plan->clients) {
        client *c = &r.clients[made++];
        ok = td_caller_init(&c->caller, &plan->call, err);
        if (ok) curl_easy_setopt(c->caller.curl, CURLOPT_PRIVATE, c);
        ok = ok && send_request(&r, c, err);
    }
    ok = ok && drive(&r, err);
    if (r.ended_us) *figures = summarise(&r);
    while (made--) {
        curl_multi_remove_handle(r.multi, r.clients[made].caller.curl);
        td_caller_fini(&r.clients[made].caller);
    }
    curl_multi_cleanup(r.multi);
    td_buf_fini(&r.latencies);
    free(r.clients);
    return ok;
}
