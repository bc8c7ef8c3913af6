/* A native worker's life with a language model. Each request is a batch of its own. The worker
 * steps by itself, and between steps takes what the server has sent. */
#pragma once

#include "worker/talk.h"
#include "worker/uplink.h"
#include "worker/warmup.h"

/* All zeros may be given to `_fini`. */
typedef struct {
    td_runtime *runtime;
    td_uplink *uplink;
    td_preset preset;
    td_language language;
    td_stepper stepper; /* or else */
    td_embedder embedder;
    td_link talks;
    uint32_t talk_count;
    uint32_t frames_taken; /* since the last step */
    uint64_t reported_us;
    bool report_due;
    double recent_tokens, recent_s; /* sums that fade */
} td_talks;

/* Also warms the model up. It must not move afterwards. */
bool td_talks_init(td_talks *t, td_runtime *runtime, td_uplink *uplink, const td_pipeline *pipeline,
                   const td_warmup *warmup, td_error *err);
void td_talks_fini(td_talks *t);
/* The READY document. */
void td_talks_describe(td_writer *w, const td_runtime *runtime);
/* Until the socket's end. False if the server sent a malformed frame. */
bool td_talks_serve(td_talks *t);
