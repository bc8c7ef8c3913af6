/* gRPC's status codes, and the text of its own headers. */
#pragma once

#include "base/buf.h"

typedef enum {
    TD_GRPC_OK,
    TD_GRPC_CANCELLED,
    TD_GRPC_UNKNOWN,
    TD_GRPC_INVALID_ARGUMENT,
    TD_GRPC_DEADLINE_EXCEEDED,
    TD_GRPC_NOT_FOUND,
    TD_GRPC_ALREADY_EXISTS,
    TD_GRPC_PERMISSION_DENIED,
    TD_GRPC_RESOURCE_EXHAUSTED,
    TD_GRPC_FAILED_PRECONDITION,
    TD_GRPC_ABORTED,
    TD_GRPC_OUT_OF_RANGE,
    TD_GRPC_UNIMPLEMENTED,
    TD_GRPC_INTERNAL,
    TD_GRPC_UNAVAILABLE,
    TD_GRPC_DATA_LOSS,
    TD_GRPC_UNAUTHENTICATED,
} td_grpc_status;

/* Clients drop a call whose trailers pass 8 KiB. */
enum { TD_GRPC_MAX_DETAILS_BYTES = 4096 };

/* For an HTTP status that is no success. */
td_grpc_status td_grpc_status_of(unsigned http_status);
/* Adds `text` as the value of grpc-message: UTF-8, percent-encoded, and cut to the limit above. */
void td_grpc_add_details(td_buf *out, td_str text);
/* Reads the value of grpc-timeout, rounding up. */
bool td_grpc_read_timeout(td_str text, uint64_t *timeout_us);
