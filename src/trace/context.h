/* W3C Trace Context: a span's identity, the two headers that carry it, and sampling. No I/O. */
#pragma once

#include "base/buf.h"

enum { TD_TRACEPARENT_CHARS = 55, TD_MAX_TRACESTATE_BYTES = 512, TD_MAX_TRACESTATE_MEMBERS = 32 };
enum { TD_TRACE_SAMPLED = 1, TD_TRACE_RANDOM = 2 };

/* An id is never all zeros, so that stands for none. */
typedef struct {
    uint8_t trace_id[16], span_id[8];
    uint8_t flags;
} td_trace_context;

bool td_trace_context_is_set(const td_trace_context *context);

/* False, with `context` all zeros, if the value is invalid. Unknown flags are cleared. */
bool td_traceparent_read(td_str value, td_trace_context *context);
/* Writes no NUL. */
void td_traceparent_write(const td_trace_context *context, char out[TD_TRACEPARENT_CHARS]);
/* Two characters for each byte, and no NUL. */
void td_trace_write_hex(const uint8_t *bytes, size_t count, char *out);

/* Adds one header's well-formed members to `state`, as far as the limits allow. */
void td_tracestate_add(td_buf *state, td_str value);

typedef struct {
    double ratio;
    bool follows_parent;
} td_trace_sampler;

/* By the id alone, so that servers with one ratio keep the same traces. `parent` may be unset. */
bool td_trace_is_sampled(td_trace_sampler sampler, const td_trace_context *parent,
                         const uint8_t trace_id[16]);
