/* Which job starts next when there are too many.
 *
 * Under overload the oldest job is always one whose caller is about to give up. Served in order,
 * every job would be computed and none in time. Those passed over stay, until they expire. That
 * is a guess with a wide margin, so it is not made while the order of arrival serves everyone. */
#include "sched/internal.h"

/* Jobs beyond one batch. A shorter queue keeps its order. */
enum { LONG_QUEUE = 8 };

void td_sched_caller_left(td_sched *s, const td_job *job, uint64_t now_us) {
    td_pace_caller_left(&s->pace, job->arrived_us, now_us);
    if (job->batch) job->batch->lost_job = true;
}

void td_note_missed_deadline(td_sched *s, const td_job *job, uint64_t now_us) {
    td_pace_missed_deadline(&s->pace, job->arrived_us, now_us);
    if (job->batch) job->batch->lost_job = true;
}

void td_note_service(td_sched *s, const td_batch *batch, uint64_t busy_us) {
    /* These workers drop a lost job at once. Counting its time would make jobs look short, and so
     * start more of them too late. */
    bool cut_short = batch->lost_job && s->policy.lanes != TD_LANES_IN_TURN;
    if (!cut_short || busy_us > s->pace.service_us) td_pace_served(&s->pace, busy_us);
}

static td_job *newest_batch(const td_sched *s) {
    td_link *link = s->queue.prev;
    for (uint32_t i = 1; i < s->policy.batch_size; i++) link = link->prev;
    return TD_CONTAINER(link, td_job, link);
}

td_job *td_first_in_time(const td_sched *s, uint64_t now_us) {
    /* A sequence's jobs build on each other. */
    if (s->policy.sequences.most_open || s->queued < LONG_QUEUE + s->policy.batch_size ||
        !td_pace_is_losing_callers(&s->pace, now_us))
        return td_sched_first_queued(s);
    TD_EACH(td_job, job, &s->queue, link) {
        if (!td_pace_is_too_late(&s->pace, job->arrived_us, job->deadline_us, now_us)) return job;
    }
    return newest_batch(s); /* which has the best chance */
}
