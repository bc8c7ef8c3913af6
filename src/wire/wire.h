/* The codec of the frames between server and worker; docs/wire.md has the layouts.
 * It does no I/O. Decoded views point into the caller's bytes, and decoders check every length,
 * because what a worker sends is untrusted. */
#pragma once

#include "base/buf.h"

enum { TD_WIRE_SOCKET_FD = 3, TD_WIRE_GATE_FD = 4 };
enum {
    TD_FRAME_HEAD_BYTES = 16,
    TD_WIRE_MAX_HEADERS_BYTES = 8 * 1024,
    TD_WIRE_MAX_MESSAGE_BYTES = 64 * 1024
};
#define TD_FRAME_MAX_BYTES ((size_t)1 << 31)

typedef enum {
    TD_FRAME_LOAD = 1,
    TD_FRAME_BATCH,
    TD_FRAME_READY,
    TD_FRAME_LOAD_FAILED,
    TD_FRAME_RESULTS,
    TD_FRAME_PARTIAL,
    TD_FRAME_SKIPPED,
    TD_FRAME_METRIC,
    TD_FRAME_CANCEL,
    TD_FRAME_FIRST_TOKEN = 11, /* 10 passes only between the ranks of a Python worker */
    TD_FRAME_TOKENS,
} td_frame_type;

typedef enum { TD_KIND_PREDICT, TD_KIND_OIP } td_request_kind;

typedef enum {
    TD_OUTCOME_OK,
    TD_OUTCOME_CHUNK,
    TD_OUTCOME_BAD_INPUT,
    TD_OUTCOME_FAILED,
    TD_OUTCOME_REFUSED,
    TD_OUTCOME_OUT_OF_MEMORY,
    TD_OUTCOME_TOO_LARGE,
    TD_OUTCOME_UNSUPPORTED, /* a native worker cannot read the request, and Python might */
    TD_OUTCOME_COUNT,
} td_outcome;

typedef struct {
    uint32_t type;
    uint64_t batch_id;
    td_str payload;
} td_frame;

typedef struct {
    td_str name, content_type, value;
} td_input;

typedef struct {
    uint32_t kind, input_count;
    td_str id, headers; /* `headers` is a block of pairs */
} td_wire_request;

typedef struct {
    uint32_t index, outcome, status;
    td_str headers, body;
} td_wire_result;

typedef struct {
    double value;
    uint32_t type;
    td_str name, unit, labels;
    td_str request_ids; /* joined by commas; the rest of the frame */
} td_wire_metric;

/* The payload of a TOKENS frame. The first four count from the frame before. */
typedef struct {
    uint32_t read, reused, written, preempted;
    uint32_t busy_slots, busy_cache_tokens, cache_tokens;
    uint32_t written_per_ks; /* in 1,000 s, at the pace of about the last one; 0 if it is idle */
} td_wire_tokens;

/* Writing. A frame is begun, filled and ended; `begin` returns the mark that `end` needs. */
size_t td_frame_begin(td_buf *out, td_frame_type type, uint64_t batch_id);
void td_frame_end(td_buf *out, size_t mark);
void td_wire_put_u32(td_buf *out, uint32_t value);
void td_wire_put_pair(td_buf *block, td_str name, td_str value);
/* The request's inputs must follow it. */
void td_wire_put_request(td_buf *out, const td_wire_request *request);
void td_wire_put_input(td_buf *out, const td_input *input);
/* For one whose value lies at `offset` on the shelf. */
void td_wire_put_shelved_input(td_buf *out, const td_input *input, uint32_t offset);
void td_wire_put_result(td_buf *out, const td_wire_result *result);
void td_wire_put_metric(td_buf *out, const td_wire_metric *metric);

/* The size of the frame that starts `in`, head included; the head's size until that has come. */
size_t td_frame_bytes(td_str in);

/* Reading. Each takes its item off the front of `in`, and returns false if it is not all there. */
bool td_frame_take(td_str *in, td_frame *frame);
bool td_wire_take_u32(td_str *in, uint32_t *value);
/* Both views have a NUL after them. */
bool td_wire_take_pair(td_str *block, td_pair *pair);
bool td_wire_take_request(td_str *in, td_wire_request *request);
bool td_wire_take_input(td_str *in, td_str shelf, td_input *input);
bool td_wire_take_result(td_str *in, td_wire_result *result);
/* If the result's body lies on the shelf, points to it there. False if it names no such place. */
bool td_wire_unshelve_result(td_wire_result *result, td_str shelf);
bool td_wire_take_metric(td_str *in, td_wire_metric *metric);
