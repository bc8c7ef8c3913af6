#include "sched/pace.h"

#include "base/clock.h"
#include "base/mem.h"

enum { MAX_DEPTH = 16, AVERAGE_OVER = 16 };
/* Below this a round trip to the server costs about as much as the batch, so sending ahead pays. */
#define FAST_US TD_MS
#define AHEAD_US (2 * TD_MS)
#define LEAST_WAIT_US TD_MS
#define UNMEASURED_WAIT_US (20 * TD_MS)
/* For the hops to the worker and the client, and for the clients' own timers. */
#define SLACK_US (10 * TD_MS)

void td_pace_init(td_pace *p, uint32_t batch_size) {
    *p = (td_pace){.callers = batch_size};
}

void td_pace_arrived(td_pace *p, uint32_t outstanding, uint64_t now_us) {
    p->callers = TD_MAX(p->callers, outstanding);
    p->last_arrival_us = now_us;
}

void td_pace_served(td_pace *p, uint64_t busy_us) {
    if (p->measured) busy_us = (p->service_us * (AVERAGE_OVER - 1) + busy_us) / AVERAGE_OVER;
    p->service_us = busy_us;
    p->measured = true;
}

void td_pace_gave_up(td_pace *p, uint32_t outstanding) {
    p->callers = outstanding;
}

void td_pace_caller_left(td_pace *p, uint64_t arrived_us, uint64_t now_us) {
    p->patience_us = now_us - arrived_us;
    p->patience_until_us = now_us + p->patience_us;
}

void td_pace_missed_deadline(td_pace *p, uint64_t arrived_us, uint64_t now_us) {
    p->overloaded_until_us = now_us + (now_us - arrived_us);
}

bool td_pace_is_losing_callers(const td_pace *p, uint64_t now_us) {
    return now_us < TD_MAX(p->patience_until_us, p->overloaded_until_us);
}

bool td_pace_is_too_late(const td_pace *p, uint64_t arrived_us, uint64_t deadline_us,
                         uint64_t now_us) {
    uint64_t margin_us = 2 * p->service_us + SLACK_US;
    if (deadline_us < now_us + margin_us) return true;
    /* A caller who has outlasted the others is a patient one, and is not passed over for long. */
    uint64_t leaves_us = arrived_us + p->patience_us;
    return now_us < p->patience_until_us && leaves_us < now_us + margin_us &&
           now_us < leaves_us + margin_us;
}

uint32_t td_pace_depth(const td_pace *p) {
    if (!p->measured || p->service_us >= FAST_US) return 1;
    return (uint32_t)TD_MIN(AHEAD_US / (p->service_us + 1), MAX_DEPTH);
}

uint64_t td_pace_wait_until_us(const td_pace *p, uint32_t outstanding) {
    /* Every known caller is waiting for us already. */
    if (outstanding >= p->callers) return 0;
    /* Waiting for longer than a batch takes loses more than a fuller batch can win. */
    return p->last_arrival_us +
           (p->measured ? TD_MAX(p->service_us, LEAST_WAIT_US) : UNMEASURED_WAIT_US);
}
