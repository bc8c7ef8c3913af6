#include "sched/sched.h"

#include <assert.h>
#include <stdlib.h>

#include "sched/internal.h"

/* A batch that takes this long holds up those sent ahead of time behind it. */
#define STALL_US (10 * TD_MS)
/* A worker's shelf has room for two batches, and a third would have to take the socket. */
enum { LARGE_JOB_BYTES = 32 << 10, LARGE_JOB_DEPTH = 2 };

void td_sched_init(td_sched *s, const td_sched_policy *policy) {
    *s = (td_sched){.policy = *policy, .next_expiry_us = TD_NEVER};
    td_list_init(&s->queue);
    td_list_init(&s->lanes);
    td_pace_init(&s->pace, policy->batch_size);
    td_sequences_init(&s->sequences, &policy->sequences);
}

void td_sched_fini(td_sched *s) {
    td_sequences_fini(&s->sequences);
}

static bool lanes_differ(const td_sched *s) {
    return s->policy.lanes != TD_LANES_IN_TURN || s->policy.sequences.most_open;
}

/* As in TorchServe, a free worker gives one ticket, whatever its batch size. */
static uint32_t queue_limit(const td_sched *s) {
    if (!s->policy.tickets) return s->policy.queue_size;
    uint32_t tickets = 0;
    TD_EACH(td_lane, lane, &s->lanes, link) {
        uint32_t room = lane->accepting ? td_lane_room(s, lane) : 0;
        tickets += s->policy.lanes == TD_LANES_IN_TURN ? room > 0 : room;
    }
    return TD_MIN(tickets, s->policy.queue_size);
}

static uint64_t expiry_us(const td_sched *s, const td_job *job) {
    if (job->batch) return job->deadline_us;
    return TD_MIN(job->deadline_us, job->arrived_us + s->policy.queue_timeout_us);
}

static void enqueue(td_sched *s, td_job *job, td_link *before) {
    td_list_insert_before(before, &job->link);
    s->queued++;
    s->queued_alone += job->batch_class == TD_BATCH_ALONE;
    s->next_expiry_us = TD_MIN(s->next_expiry_us, expiry_us(s, job));
}

bool td_sched_has_room(const td_sched *s) {
    return s->queued < queue_limit(s);
}

void td_sched_push(td_sched *s, td_job *job, uint64_t now_us) {
    if (job->sequence) td_sequence_add_job(&s->sequences, job->sequence);
    job->arrived_us = now_us;
    job->batch = NULL;
    enqueue(s, job, &s->queue);
    td_pace_arrived(&s->pace, ++s->outstanding, now_us);
}

static void leave_batch(td_job *job) {
    job->batch->jobs[job->index] = NULL;
    job->batch->lane->places_taken -= !job->sequence || --job->sequence->sent == 0;
    job->batch = NULL;
}

void td_sched_remove(td_sched *s, td_job *job) {
    td_batch *batch = job->batch;
    if (batch) {
        leave_batch(job);
        td_lane *lane = batch->lane;
        if (batch != td_lane_head(lane) && batch->id > lane->recalled_id) lane->wants_recall = true;
    } else {
        td_list_remove(&job->link);
        s->queued--;
        s->queued_alone -= job->batch_class == TD_BATCH_ALONE;
    }
    s->outstanding--;
    if (job->sequence) td_sequence_drop_job(&s->sequences, job->sequence);
}

td_job *td_sched_first_queued(const td_sched *s) {
    return td_list_item(&s->queue, s->queue.next, offsetof(td_job, link));
}

void td_sched_open_lane(td_sched *s, td_lane *lane) {
    *lane = (td_lane){.accepting = true};
    td_list_init(&lane->batches);
    td_list_init(&lane->sequences);
    td_list_append(&s->lanes, &lane->link);
}

td_batch *td_lane_head(const td_lane *lane) {
    return td_list_item(&lane->batches, lane->batches.next, offsetof(td_batch, link));
}

td_batch *td_sched_find_batch(const td_sched *s, const td_lane *lane, uint64_t id) {
    TD_EACH(td_batch, batch, &lane->batches, link) {
        if (batch->id == id) return batch;
        if (s->policy.lanes == TD_LANES_IN_TURN) break;
    }
    return NULL;
}

td_job *td_batch_first_job(const td_batch *batch) {
    for (uint32_t i = 0; i < batch->count; i++)
        if (batch->jobs[i]) return batch->jobs[i];
    return NULL;
}

td_job *td_lane_first_job(const td_lane *lane) {
    TD_EACH(td_batch, batch, &lane->batches, link) {
        td_job *job = td_batch_first_job(batch);
        if (job) return job;
    }
    return NULL;
}

bool td_lane_has_work(const td_lane *lane) {
    TD_EACH(td_sequence, sequence, &lane->sequences, in_lane) {
        if (sequence->jobs) return true;
    }
    return lane->places_taken > 0;
}

static void drop_batch(td_batch *batch) {
    assert(!td_batch_first_job(batch));
    td_list_remove(&batch->link);
    batch->lane->batch_count--;
    free(batch);
}

void td_sched_close_lane(td_lane *lane) {
    TD_EACH(td_batch, batch, &lane->batches, link) drop_batch(batch);
    td_sequences_lose_lane(lane);
    td_list_remove(&lane->link);
}

void td_lane_resume(td_lane *lane, uint64_t now_us) {
    lane->heard_us = now_us;
}

void td_sched_heard(const td_sched *s, td_batch *batch, uint64_t now_us) {
    if (s->policy.lanes != TD_LANES_CONCURRENT) {
        batch->lane->heard_us = now_us;
        return;
    }
    /* To the back, so that the head is always the one that has been silent for longest. */
    batch->heard_us = now_us;
    td_list_remove(&batch->link);
    td_list_append(&batch->lane->batches, &batch->link);
}

static void end_batch(const td_sched *s, td_batch *batch, uint64_t now_us) {
    batch->lane->head_since_us = now_us;
    td_sched_heard(s, batch, now_us);
    drop_batch(batch);
}

void td_sched_finish(td_sched *s, td_batch *batch, uint64_t busy_us, uint64_t now_us) {
    td_note_service(s, batch, busy_us);
    end_batch(s, batch, now_us);
}

/* Each job goes back to its place by arrival. The queue may pass its size for a moment: these were
 * accepted. */
static void requeue(td_sched *s, td_batch *batch) {
    td_link *place = s->queue.next;
    for (uint32_t i = 0; i < batch->count; i++) {
        td_job *job = batch->jobs[i];
        if (!job) continue;
        leave_batch(job);
        while (place != &s->queue &&
               TD_CONTAINER(place, td_job, link)->arrived_us < job->arrived_us)
            place = place->next;
        enqueue(s, job, place);
    }
}

void td_sched_skip(td_sched *s, td_lane *lane, uint64_t now_us) {
    td_batch *head = td_lane_head(lane);
    requeue(s, head);
    end_batch(s, head, now_us);
}

void td_sched_recall(td_sched *s, td_lane *lane, uint64_t started_id) {
    lane->recalled_id = lane->last_sent_id;
    lane->wants_recall = false;
    TD_EACH(td_batch, batch, &lane->batches, link) {
        if (batch->id > started_id) requeue(s, batch);
    }
}

static uint64_t timeout_due_us(const td_sched *s, const td_lane *lane) {
    if (lane->batch_count == 0 || lane->timed_out || lane->pauses) return TD_NEVER;
    return TD_MAX(lane->heard_us, td_lane_head(lane)->heard_us) + s->policy.response_timeout_us;
}

static uint64_t recall_due_us(const td_sched *s, const td_lane *lane) {
    if (s->policy.lanes != TD_LANES_IN_TURN) return TD_NEVER;
    if (lane->wants_recall) return 0;
    if (lane->batch_count < 2 || lane->recalled_id == lane->last_sent_id) return TD_NEVER;
    return lane->head_since_us + STALL_US;
}

static void expire(td_sched *s, td_job *job, td_expiry cause, td_sched_action *action) {
    *action =
        (td_sched_action){.verb = TD_SCHED_EXPIRE, .cause = cause, .batch = job->batch, .job = job};
    td_sched_remove(s, job);
}

/* A silent batch among others that run apart costs only its own jobs. Its lane is at fault if it
 * then stays for as long again. */
static td_job *find_silent_job(const td_sched *s, td_lane *lane, uint64_t now_us) {
    while (s->policy.lanes == TD_LANES_CONCURRENT && now_us >= timeout_due_us(s, lane)) {
        td_batch *head = td_lane_head(lane);
        td_job *job = td_batch_first_job(head);
        if (job || head->overdue) return job;
        head->overdue = true;
        td_sched_heard(s, head, now_us);
    }
    return NULL;
}

static bool check_lanes(td_sched *s, uint64_t now_us, td_sched_action *action) {
    TD_EACH(td_lane, lane, &s->lanes, link) {
        td_job *silent = find_silent_job(s, lane, now_us);
        if (silent) {
            expire(s, silent, TD_BATCH_SILENT, action);
            return true;
        }
        if (now_us >= timeout_due_us(s, lane)) {
            lane->timed_out = true;
            lane->accepting = lane->finishing = false;
            *action = (td_sched_action){.verb = TD_SCHED_TIMEOUT, .lane = lane};
            return true;
        }
        if (now_us >= recall_due_us(s, lane)) {
            *action = (td_sched_action){.verb = TD_SCHED_RECALL, .lane = lane};
            return true;
        }
    }
    return false;
}

/* Deadlines are rarely met, so they are kept in no order: one scan when the earliest might be due
 * finds an expired job, or learns the next time to look. */
static td_job *find_expired(td_sched *s, uint64_t now_us) {
    if (now_us < s->next_expiry_us) return NULL;
    uint64_t next_us = TD_NEVER;
    TD_EACH(td_job, job, &s->queue, link) {
        if (now_us >= expiry_us(s, job)) return job;
        next_us = TD_MIN(next_us, expiry_us(s, job));
    }
    TD_EACH(td_lane, lane, &s->lanes, link) {
        TD_EACH(td_batch, batch, &lane->batches, link) {
            for (uint32_t i = 0; i < batch->count; i++) {
                td_job *job = batch->jobs[i];
                if (!job) continue;
                if (now_us >= job->deadline_us) return job;
                next_us = TD_MIN(next_us, job->deadline_us);
            }
        }
    }
    s->next_expiry_us = next_us;
    return NULL;
}

/* The lane with the least work, among those with fewer than `depth` batches. */
static td_lane *find_lane(const td_sched *s, uint32_t depth, uint64_t now_us) {
    td_lane *best = NULL;
    TD_EACH(td_lane, lane, &s->lanes, link) {
        if (!lane->accepting || lane->batch_count >= depth) continue;
        if (lane->batch_count == 0) return lane;
        if (now_us >= lane->head_since_us + STALL_US) continue;
        if (!best || lane->batch_count < best->batch_count) best = lane;
    }
    return best;
}

uint64_t td_short_batch_due_us(const td_sched *s, const td_job *first) {
    /* No later job can join a batch that a lone job ends, or without a ticket. */
    if (s->hurry || s->queued_alone || !td_sched_has_room(s)) return 0;
    uint64_t due_us = first->arrived_us + s->policy.max_delay_us;
    if (!s->policy.adaptive) return due_us;
    return TD_MIN(due_us, td_pace_wait_until_us(&s->pace, s->outstanding));
}

static td_job *next_queued(const td_sched *s, const td_job *job) {
    return td_list_item(&s->queue, job->link.next, offsetof(td_job, link));
}

static uint32_t batch_size_from(const td_sched *s, const td_job *first) {
    uint32_t count = 0;
    uint64_t bytes = 0;
    for (const td_job *job = first; job; job = next_queued(s, job)) {
        if (job->batch_class == TD_BATCH_ALONE) return TD_MAX(count, 1U);
        bytes += job->bytes;
        if (count == s->policy.batch_size || (count && bytes > s->policy.max_batch_bytes)) break;
        count++;
    }
    return count;
}

td_batch *td_batch_open(td_sched *s, td_lane *lane, uint32_t most, uint64_t now_us) {
    td_batch *batch = td_malloc(sizeof *batch + most * sizeof(td_job *));
    *batch = (td_batch){.lane = lane, .id = ++lane->last_sent_id};
    if (s->policy.lanes == TD_LANES_CONCURRENT) batch->heard_us = now_us;
    if (lane->batch_count++ == 0) lane->head_since_us = lane->heard_us = now_us;
    td_list_append(&lane->batches, &batch->link);
    /* To the back, so that free workers take turns. */
    td_list_remove(&lane->link);
    td_list_append(&s->lanes, &lane->link);
    return batch;
}

void td_batch_take(td_sched *s, td_batch *batch, td_job *job, uint64_t now_us) {
    td_list_remove(&job->link);
    s->queued--;
    s->queued_alone -= job->batch_class == TD_BATCH_ALONE;
    job->batch = batch;
    job->index = batch->count++;
    job->sent_us = now_us;
    batch->jobs[job->index] = job;
    batch->lane->places_taken += !job->sequence || job->sequence->sent++ == 0;
}

static bool dispatch(td_sched *s, uint64_t now_us, td_sched_action *action) {
    if (s->queued == 0) return false;
    /* Only a full batch goes ahead: a short one can still grow while the workers are busy. */
    bool full = s->queued >= TD_MIN(s->policy.batch_size, s->policy.queue_size);
    bool ahead = full && !s->policy.never_ahead;
    uint32_t depth = ahead ? td_pace_depth(&s->pace) : 1;
    if (td_sched_first_queued(s)->bytes >= LARGE_JOB_BYTES) depth = TD_MIN(depth, LARGE_JOB_DEPTH);
    td_lane *lane = find_lane(s, depth, now_us);
    if (!lane) return false;
    if (!full) {
        if (now_us < td_short_batch_due_us(s, td_sched_first_queued(s))) return false;
        td_pace_gave_up(&s->pace, s->outstanding);
    }
    td_job *job = td_first_in_time(s, now_us);
    uint32_t count = batch_size_from(s, job);
    td_batch *batch = td_batch_open(s, lane, count, now_us);
    while (batch->count < count) {
        td_job *next = next_queued(s, job);
        td_batch_take(s, batch, job, now_us);
        job = next;
    }
    *action = (td_sched_action){.verb = TD_SCHED_SEND, .lane = lane, .batch = batch};
    return true;
}

bool td_sched_next(td_sched *s, uint64_t now_us, td_sched_action *action) {
    td_job *expired = find_expired(s, now_us);
    if (expired) {
        if (now_us >= expired->deadline_us) td_note_missed_deadline(s, expired, now_us);
        expire(s, expired, TD_OUT_OF_TIME, action);
        return true;
    }
    if (check_lanes(s, now_us, action)) return true;
    return lanes_differ(s) ? td_placing_next(s, now_us, action) : dispatch(s, now_us, action);
}

uint64_t td_sched_deadline_us(const td_sched *s) {
    uint64_t due_us = s->outstanding ? s->next_expiry_us : TD_NEVER;
    bool lane_is_free = false;
    TD_EACH(td_lane, lane, &s->lanes, link) {
        due_us = TD_MIN(due_us, timeout_due_us(s, lane));
        due_us = TD_MIN(due_us, recall_due_us(s, lane));
        lane_is_free |= lane->accepting && lane->batch_count == 0;
    }
    if (lanes_differ(s)) return TD_MIN(due_us, s->placing_due_us);
    if (lane_is_free && s->queued)
        due_us = TD_MIN(due_us, td_short_batch_due_us(s, td_sched_first_queued(s)));
    return due_us;
}
