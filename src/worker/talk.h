/* One request to a language model: from its wire form to tokens, and from its text to results. */
#pragma once

#include "language/answer.h"
#include "worker/pipeline.h"
#include "worker/runtime.h"

/* Those of TorchServe's example handlers. A bare prompt without one gets the first, too. */
enum { TD_LLAMA_TOKENS = 256, TD_LLAMA_CPP_TOKENS = 32 };

typedef struct {
    td_link link;
    uint64_t batch_id, arrived_us;
    td_ask ask;
    td_answer answer;
    bool plain;         /* a bare prompt, answered with bare text or a bare vector */
    bool wrapped;       /* those, as one tensor each of the Open Inference Protocol */
    td_oip_request oip; /* if so; it lives in the ask's arena */
    bool instances;     /* it came as those of instances.h */
    bool has_streamed;
    td_generation generation; /* or else */
    td_embedding embedding;
} td_talk;

/* Finish the talk either way. */
bool td_talk_open(td_talk *t, td_runtime *runtime, td_preset preset, const td_wire_request *request,
                  const td_input *parts, td_complaint *why);
void td_talk_fini(td_talk *t);

/* talk_ask.c: fills in `ask`, and the form that it came in. */
bool td_talk_read_ask(td_talk *t, const td_plugin_language *model, td_preset preset,
                      const td_wire_request *request, const td_input *parts, td_complaint *why);

/* talk_results.c. Each adds a frame to `out`. */
/* What there is to send, if anything, after a step that returned `status` for it. False if that
 * ends its batch. */
bool td_talk_put_news(td_talk *t, const td_runtime *runtime, td_preset preset,
                      td_plugin_status status, td_buf *out);
void td_talk_put_refusal(const td_talk *t, const td_complaint *why, td_buf *out);
/* With no result: PARTIAL as a sign of life, or RESULTS once its caller has left. */
void td_talk_put_empty(const td_talk *t, td_frame_type type, td_buf *out);
