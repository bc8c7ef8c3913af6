/* Dispatch for lanes that are not all alike: those that hold several batches at once, and so have
 * more or less room, and those that sequences are tied to. Each lane is offered the queued jobs
 * that it could take, in their order. */
#include "sched/internal.h"

typedef struct {
    td_job *first;
    bool complete; /* waiting cannot make it larger */
} offer;

uint32_t td_lane_room(const td_sched *s, const td_lane *lane) {
    if (s->policy.lanes == TD_LANES_IN_TURN) return lane->batch_count ? 0 : s->policy.batch_size;
    /* Batches whose callers have left take no place, but must not pile up at a stuck worker. */
    bool is_behind = lane->batch_count >= 4 * s->policy.places;
    return is_behind ? 0 : s->policy.places - lane->places_taken;
}

/* A sequence offers only its first waiting job. */
static bool may_go(td_sched *s, const td_job *job, const td_lane *lane) {
    td_sequence *sequence = job->sequence;
    if (!sequence) return lane->accepting;
    if (sequence->lane != lane || sequence->seen_in_pass == s->pass) return false;
    sequence->seen_in_pass = s->pass;
    return sequence->sent < s->sequences.limits.most_sent;
}

/* Moves the jobs into `batch`, or only looks if that is NULL. */
static offer gather(td_sched *s, td_lane *lane, uint32_t room, td_batch *batch, uint64_t now_us) {
    offer found = {0};
    uint32_t count = 0;
    uint64_t bytes = 0;
    const td_job *start = room ? td_first_in_time(s, now_us) : NULL;
    /* With jobs passed over there is too much work for a free lane to wait for more. */
    bool passes_over = start && start != td_sched_first_queued(s);
    s->pass++;
    TD_EACH(td_job, job, &s->queue, link) {
        if (!room && !s->sequences.count) break;
        if (start && job != start) continue;
        start = NULL;
        bool rides = job->sequence && job->sequence->sent;
        if (!may_go(s, job, lane) || (!room && !rides)) continue;
        bool alone = job->batch_class == TD_BATCH_ALONE;
        bytes += job->bytes;
        found.complete = alone || bytes > s->policy.max_batch_bytes;
        if (found.complete && count) break;
        if (count++ == 0) found.first = job;
        room -= !rides;
        if (batch) td_batch_take(s, batch, job, now_us);
        found.complete |= count == s->policy.batch_size;
        if (found.complete) break;
    }
    found.complete |= !room || passes_over;
    return found;
}

static uint64_t due_us(td_sched *s, td_lane *lane, uint64_t now_us) {
    uint32_t room = td_lane_room(s, lane);
    bool busy = s->policy.lanes == TD_LANES_IN_TURN && !room;
    if (busy || !(lane->accepting || lane->finishing)) return TD_NEVER;
    offer found = gather(s, lane, room, NULL, now_us);
    if (!found.first) return TD_NEVER;
    bool joins_steps = s->policy.lanes == TD_LANES_STEPPING && lane->places_taken;
    if (found.complete || joins_steps || lane->finishing) return 0;
    return td_short_batch_due_us(s, found.first);
}

/* The accepting lane with the fewest sequences, or else with the most room. */
static td_lane *least_loaded(const td_sched *s, bool by_sequences) {
    td_lane *best = NULL;
    TD_EACH(td_lane, lane, &s->lanes, link) {
        if (!lane->accepting) continue;
        if (!best || (by_sequences ? lane->sequence_count < best->sequence_count
                                   : td_lane_room(s, lane) > td_lane_room(s, best)))
            best = lane;
    }
    return best;
}

/* Ties new sequences to lanes, and returns a job of a lost one if there is any. */
static td_job *review_sequences(td_sched *s) {
    TD_EACH(td_job, job, &s->queue, link) {
        if (!job->sequence || job->sequence->lane) continue;
        if (job->sequence->lost) return job;
        td_lane *lane = least_loaded(s, true);
        if (lane) td_sequence_tie(job->sequence, lane);
    }
    return NULL;
}

bool td_placing_next(td_sched *s, uint64_t now_us, td_sched_action *action) {
    td_sequences_note_time(&s->sequences, now_us);
    s->placing_due_us = TD_NEVER;
    td_job *lost = s->sequences.count ? review_sequences(s) : NULL;
    if (lost) {
        td_sched_remove(s, lost);
        *action = (td_sched_action){.verb = TD_SCHED_EXPIRE, .job = lost, .cause = TD_STATE_LOST};
        return true;
    }
    const td_lane *only = s->sequences.count ? NULL : least_loaded(s, false);
    TD_EACH(td_lane, lane, &s->lanes, link) {
        uint64_t lane_due_us = !only || lane == only ? due_us(s, lane, now_us) : TD_NEVER;
        s->placing_due_us = TD_MIN(s->placing_due_us, lane_due_us);
        if (now_us < lane_due_us) continue;
        uint32_t room = td_lane_room(s, lane);
        td_batch *batch = td_batch_open(s, lane, TD_MIN(s->policy.batch_size, s->queued), now_us);
        if (!gather(s, lane, room, batch, now_us).complete)
            td_pace_gave_up(&s->pace, s->outstanding);
        *action = (td_sched_action){.verb = TD_SCHED_SEND, .lane = lane, .batch = batch};
        return true;
    }
    return false;
}
