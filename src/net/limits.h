/* What clients may take, whatever their protocol. Loop thread only. */
#pragma once

#include <inttypes.h>

#include "base/clock.h"
#include "base/error.h"

/* The bytes held for all clients together. */
typedef struct {
    uint64_t used_bytes, max_bytes;
} td_budget;

typedef struct {
    uint64_t max_head_bytes, max_body_bytes;
    uint64_t max_backlog_bytes; /* of a stream, waiting for its reader */
    unsigned idle_timeout_s, upload_timeout_s;
    td_budget *budget;
} td_net_limits;

/* A stream's reader that is over its backlog has this long to catch up, since a worker waits
 * meanwhile, and with it other clients. */
#define TD_CATCH_UP_US (3 * TD_SECOND)

/* Whether that many more fit. Transports check uploads; a route asks before it makes answers. */
static inline bool td_budget_has_room(const td_budget *budget, uint64_t bytes, td_error *err) {
    return budget->used_bytes + bytes <= budget->max_bytes ||
           td_fail(err, TD_UNAVAILABLE,
                   "The server holds as many bytes for its clients as max_buffered_size allows, "
                   "%" PRIu64 ". Try again, or raise that setting",
                   budget->max_bytes);
}
