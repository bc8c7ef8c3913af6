/* When to start a worker again. Sans-I/O. All zeros is a worker with no failures. */
#pragma once

#include <stdint.h>

typedef enum {
    TD_FAILED_TO_LOAD,
    TD_DIED_IDLE,
    TD_DIED_IN_BATCH, /* perhaps a request's fault, so it starts the window anew */
} td_failure_kind;

typedef struct {
    uint32_t failures; /* in a row */
    uint64_t first_us, loaded_us;
} td_backoff;

void td_backoff_loaded(td_backoff *b, uint64_t now_us);
/* The worker finished a batch: it is well. */
void td_backoff_served(td_backoff *b);
/* The delay before the next start, or TD_NEVER once failures have lasted for `window_us`. */
uint64_t td_backoff_failed(td_backoff *b, td_failure_kind kind, uint64_t window_us,
                           uint64_t now_us);
