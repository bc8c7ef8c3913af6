#include "sched/backoff.h"

#include "base/clock.h"
#include "base/mem.h"

/* A worker that stayed up for this long was well, even with nothing to do. */
#define STABLE_US (10 * TD_SECOND)

/* The delay doubles from `step_us` to `most_us`, after `free_restarts` at once. */
static const struct {
    uint32_t free_restarts;
    uint64_t step_us, most_us;
} delays[] = {
    [TD_FAILED_TO_LOAD] = {0, TD_SECOND, 30 * TD_SECOND},
    [TD_DIED_IDLE] = {1, 100 * TD_MS, 30 * TD_SECOND},
    /* Short, or one caller's fatal requests would keep the model from everyone else. */
    [TD_DIED_IN_BATCH] = {1, 100 * TD_MS, TD_SECOND},
};

void td_backoff_loaded(td_backoff *b, uint64_t now_us) {
    b->loaded_us = now_us;
}

void td_backoff_served(td_backoff *b) {
    b->failures = 0;
}

uint64_t td_backoff_failed(td_backoff *b, td_failure_kind kind, uint64_t window_us,
                           uint64_t now_us) {
    if (kind == TD_DIED_IDLE && now_us - b->loaded_us >= STABLE_US) b->failures = 0;
    if (b->failures == 0 || kind == TD_DIED_IN_BATCH) b->first_us = now_us;
    if (now_us - b->first_us >= window_us) return TD_NEVER;

    uint32_t before = b->failures++;
    if (before < delays[kind].free_restarts) return 0;
    uint32_t doublings = TD_MIN(before - delays[kind].free_restarts, 16U);
    return TD_MIN(delays[kind].step_us << doublings, delays[kind].most_us);
}
