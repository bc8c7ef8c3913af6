/* The messages in a call's bytes. Each follows a flag for compression and its length. Sans-I/O. */
#pragma once

#include "base/gzip.h"

enum { TD_GRPC_PREFIX_BYTES = 5 };

/* The caller sets the first three, and zeroes the rest. */
typedef struct {
    size_t max_bytes; /* of a message, as sent and decompressed */
    bool is_fixed;    /* that limit is its method's own, and not max_request_size */
    bool may_inflate; /* the call names an encoding */

    unsigned char prefix[TD_GRPC_PREFIX_BYTES];
    size_t prefix_bytes, missing_bytes;
    td_inflater *inflater;
    td_buf message;
} td_grpc_reader;

typedef enum { TD_GRPC_READ_MORE, TD_GRPC_READ_WHOLE, TD_GRPC_READ_FAILED } td_grpc_reading;

/* Takes bytes off `in`, to the end of one message at most. A whole message points into `in` or the
 * reader, which must then be reset. */
td_grpc_reading td_grpc_read(td_grpc_reader *r, td_str *in, td_str *message, td_error *err);
/* Frees what it holds, and readies it for the next message. */
void td_grpc_reader_reset(td_grpc_reader *r);

static inline bool td_grpc_reader_is_midway(const td_grpc_reader *r) {
    return r->prefix_bytes > 0;
}

void td_grpc_put_prefix(char prefix[TD_GRPC_PREFIX_BYTES], bool compressed, size_t bytes);
