/* What a model's recent traffic says about the next moments: how long a batch takes, and how many
 * callers are active. Sans-I/O. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    bool measured;
    uint64_t service_us; /* a moving average of a batch's time */
    uint32_t callers;    /* the most jobs outstanding at once, since waiting last failed to pay */
    uint64_t last_arrival_us;
    uint64_t patience_us, patience_until_us; /* how long the last caller to leave had waited */
    uint64_t overloaded_until_us;            /* since a job missed its deadline */
} td_pace;

void td_pace_init(td_pace *p, uint32_t batch_size);
void td_pace_arrived(td_pace *p, uint32_t outstanding, uint64_t now_us);
void td_pace_served(td_pace *p, uint64_t busy_us);
/* A batch left short. */
void td_pace_gave_up(td_pace *p, uint32_t outstanding);
void td_pace_caller_left(td_pace *p, uint64_t arrived_us, uint64_t now_us);
void td_pace_missed_deadline(td_pace *p, uint64_t arrived_us, uint64_t now_us);

/* Whether callers have lately left, or missed their deadlines. */
bool td_pace_is_losing_callers(const td_pace *p, uint64_t now_us);
/* Whether a job that started now would likely end after its deadline, or its caller's patience. */
bool td_pace_is_too_late(const td_pace *p, uint64_t arrived_us, uint64_t deadline_us,
                         uint64_t now_us);
/* How many batches a worker may hold, the running one included. */
uint32_t td_pace_depth(const td_pace *p);
/* Until when another job is worth waiting for; 0 if none is likely. */
uint64_t td_pace_wait_until_us(const td_pace *p, uint32_t outstanding);
