/* A request's spans: its wait in the queue, its time in a batch, and the worker's own time on that.
 * Their parent is the traceparent among its headers. All are made when it ends, since until then a
 * batch may be taken back. Private to this folder.
 *
 * Callers test `host->tracer` or `request->spans` first, so that an untraced request costs no call.
 */
#pragma once

#include "model/worker.h"

/* NULL unless it is to be traced. */
td_request_spans *td_spans_begin(const td_request *request, const td_model *m);
void td_spans_sent(const td_worker *w, const td_batch *batch);
/* A result is about to be delivered, which the worker sent after `busy_us` on the batch. */
void td_spans_heard(td_request_spans *spans, const td_wire_result *result, uint32_t busy_us);
void td_spans_first_token(td_request_spans *spans);

typedef struct {
    td_request_outcome outcome;
    const td_error *err; /* or NULL */
    bool in_batch;
    bool passed_on; /* to Python or a replacement, and so it has no outcome yet */
} td_spans_ending;

/* Frees `request->spans`. */
void td_spans_end(td_request *request, td_spans_ending ending);
