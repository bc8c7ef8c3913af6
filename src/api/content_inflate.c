/* Decompresses a request's body, a slice in each turn of the loop. The body belongs to a client who
 * may leave at any time, so a thread would need a copy of it, and could not ask the budget. */
#include <stdio.h>

#include "api/content_coding.h"
#include "base/gzip.h"

/* A piece can stand for a thousand times its size. A turn takes about a millisecond. */
enum { PIECE_BYTES = 1024, TURN_BYTES = 256 * 1024 };
/* How long a stop may hold up the loop: enough for the default max_buffered_size. */
#define SETTLE_US (5 * TD_SECOND)

typedef struct {
    td_link link;
    td_task task;
    td_inflater *inflater;
    td_str rest;
    td_buf plain;
} inflation;

static void end_inflation(td_exchange *x) {
    inflation *job = x->state;
    td_list_remove(&job->link);
    td_task_cancel(&job->task);
    td_inflater_free(job->inflater);
    td_buf_fini(&job->plain);
    x->on_left = NULL;
}

static bool inflate_slice(td_exchange *x, inflation *job, td_error *err) {
    size_t before = job->plain.len, limit = td_number(x->api->settings, TD_S_MAX_REQUEST_SIZE);
    for (size_t read = 0; job->rest.len && read + job->plain.len - before < TURN_BYTES;) {
        td_str piece = {job->rest.ptr, TD_MIN(job->rest.len, (size_t)PIECE_BYTES)};
        job->rest = (td_str){piece.ptr + piece.len, job->rest.len - piece.len};
        read += piece.len;
        if (td_inflate(job->inflater, piece, &job->plain, limit, err)) continue;
        return err->code == TD_TOO_LARGE &&
               td_fail(err, TD_TOO_LARGE,
                       "The body, once decompressed, is over max_request_size, %zu bytes", limit);
    }
    td_exchange_hold(x, job->plain.len - before);
    return td_budget_has_room(&x->api->budget, 0, err) &&
           (job->rest.len || td_inflate_end(job->inflater, err));
}

static void take_plain_body(td_exchange *x, td_str plain) {
    x->body = td_arena_copy(x->arena, plain);
    char length[sizeof "18446744073709551615"];
    snprintf(length, sizeof length, "%zu", plain.len);
    td_pairs kept = {td_arena_alloc(x->arena, x->headers.count * sizeof(td_pair)), 0};
    for (size_t i = 0; i < x->headers.count; i++) {
        td_pair header = x->headers.items[i];
        if (td_str_is_i(header.name, "Content-Length"))
            header.value = td_arena_copy(x->arena, td_str_of(length));
        if (!td_str_is_i(header.name, "Content-Encoding")) kept.items[kept.count++] = header;
    }
    x->headers = kept;
}

static void go_on(void *exchange) {
    td_exchange *x = exchange;
    inflation *job = x->state;
    td_error err;
    if (!inflate_slice(x, job, &err)) {
        end_inflation(x);
        td_answer_error(x, &err);
    } else if (job->rest.len) {
        td_task_post_next_turn(x->api->registry->host->loop, &job->task);
    } else {
        take_plain_body(x, td_buf_str(&job->plain));
        end_inflation(x);
        td_exchange_run(x);
    }
}

void td_api_settle(td_api *api) {
    uint64_t until_us = td_now_us() + SETTLE_US;
    while (!td_list_empty(&api->inflations) && td_now_us() < until_us)
        go_on(TD_CONTAINER(api->inflations.next, inflation, link)->task.data);
}

bool td_exchange_require_plain_body(td_exchange *x) {
    td_str coding = td_str_trim(td_exchange_header(x, "Content-Encoding"));
    if (!coding.len || td_str_is_i(coding, "identity")) return true;
    if (td_str_is_i(coding, "gzip") || td_str_is_i(coding, "x-gzip") ||
        td_str_is_i(coding, "deflate")) {
        inflation *job = td_exchange_state(x, sizeof *job);
        *job = (inflation){
            .task = {.run = go_on, .data = x}, .inflater = td_inflater_new(), .rest = x->body};
        td_list_append(&x->api->inflations, &job->link);
        x->on_left = end_inflation;
        td_task_post(x->api->registry->host->loop, &job->task);
        return false;
    }
    td_error err;
    td_fail(&err, TD_INVALID, "Content-Encoding '%.*s' is not supported; use gzip or deflate",
            (int)TD_MIN(coding.len, (size_t)100), coding.ptr);
    td_answer_error(x, &err);
    return false;
}
