/* The one request type under every protocol. Loop thread only.
 *
 * The protocol owns the request and all that it points to. From a successful submit the model
 * borrows it, until exactly one of these: a reply marked `last`, a failure, or the protocol's own
 * cancel. After that the model never touches it again, so no count of references is needed. */
#pragma once

#include "base/error.h"
#include "base/random.h"
#include "sched/sched.h"
#include "wire/wire.h"

typedef struct td_model td_model;
typedef struct td_request td_request;
typedef struct td_request_spans td_request_spans;

/* A whole answer, or one chunk of a stream. Borrowed for the call. */
typedef struct {
    unsigned status; /* with `headers`, counts only in the first reply */
    td_str headers;  /* a block of pairs, for `td_wire_take_pair` */
    td_str body;
    bool last;
} td_reply;

/* Neither is called from inside the request's own submit. `fail` may follow chunks. */
typedef struct {
    void (*reply)(td_request *request, const td_reply *reply);
    void (*fail)(td_request *request, const td_error *err);
} td_sink;

/* Handlers learn it from the header `explain` or `describe`, which the protocol sets. They read
 * that, and an explanation's target, from a batch's first request, so only predictions share one.
 */
typedef enum { TD_TO_PREDICT, TD_TO_EXPLAIN, TD_TO_DESCRIBE } td_request_purpose;

struct td_request {
    td_request_kind kind;
    td_request_purpose purpose;
    td_str id;
    td_str headers; /* a block of pairs */
    const td_input *inputs;
    uint32_t input_count;
    uint64_t timeout_us; /* the caller's own limit; 0 for none */
    bool names_version;  /* TorchServe's metrics tell this apart */
    const td_sink *sink;

    td_model *model; /* while borrowed */
    td_job job;
    uint64_t first_arrived_us; /* while one model passes it to another; else 0 */
    td_lane *paused_lane;
    td_request_spans *spans; /* NULL unless a traceparent in `headers` has it traced */
    bool opens_sequence;     /* under an id that the model made for it */
};

/* On failure the request is not taken, and the caller answers it with `err`. */
bool td_request_submit(td_request *request, td_model *model, td_error *err);
/* The caller has left. Does nothing once the request has ended; may be called from the sink. */
void td_request_cancel(td_request *request);
/* For a stream whose reader is behind. This stalls its whole worker, so the protocol must bound it.
 * Chunks already on their way still come. */
void td_request_pause(td_request *request, bool paused);
