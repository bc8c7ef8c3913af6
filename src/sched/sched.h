/* One model's queue, batcher and dispatch policy. It touches no socket and reads no clock: the
 * caller reports events, takes decisions from `td_sched_next` until there are none, and calls
 * again at `td_sched_deadline_us`.
 *
 * A job waits in the queue until a lane (a worker) is free and a batch is due. A lane's batches end
 * in the order sent. A fast model's lanes are sent a few batches ahead; those are recalled when the
 * batch before them stalls or one of their jobs is removed, so being sent ahead never costs a job
 * more than waiting in the queue would.
 *
 * The caller owns jobs and lanes; the scheduler owns batches. */
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "base/list.h"
#include "sched/pace.h"

typedef struct td_batch td_batch;

typedef enum {
    TD_BATCH_SHARED, /* with its neighbours of this class */
    TD_BATCH_ALONE,  /* keeps its place in the queue, and so ends the batch before it */
} td_batch_class;

typedef struct {
    uint64_t deadline_us; /* set by the caller: for the whole job; TD_NEVER for none */
    uint64_t bytes;       /* set by the caller */
    uint64_t arrived_us, sent_us;
    td_link link;    /* while queued */
    td_batch *batch; /* once sent */
    uint32_t index;
    td_batch_class batch_class; /* set by the caller */
} td_job;

typedef struct {
    td_link link; /* in the scheduler from `open` to `close` */
    td_link batches;
    uint32_t batch_count;
    uint32_t pauses; /* kept by the caller: while it is not listening, silence is no fault */
    uint64_t last_sent_id;
    uint64_t recalled_id; /* no batch up to this one needs another recall */
    uint64_t head_since_us, heard_us;
    bool accepting, wants_recall, timed_out;
} td_lane;

struct td_batch {
    td_link link;
    td_lane *lane;
    uint64_t id;
    uint32_t count;
    td_job *jobs[]; /* NULL where a job was removed or recalled */
};

typedef struct {
    uint32_t queue_size, batch_size;
    uint64_t max_batch_bytes; /* a job over this goes alone */
    uint64_t max_delay_us;
    uint64_t queue_timeout_us;    /* from arrival to being sent */
    uint64_t response_timeout_us; /* a busy lane's longest silence */
    bool adaptive;                /* `max_delay_us` is only an upper bound */
} td_sched_policy;

typedef struct {
    td_sched_policy policy;
    bool hurry; /* set by the caller when no more jobs will come: short batches go at once */
    td_link queue, lanes;
    uint32_t queued, outstanding; /* the second counts sent jobs too */
    uint32_t queued_alone;        /* of the first, those of TD_BATCH_ALONE */
    uint64_t next_expiry_us;      /* no job expires before this */
    td_pace pace;
} td_sched;

typedef enum {
    TD_SCHED_SEND,    /* write `batch` to `lane` */
    TD_SCHED_EXPIRE,  /* `job` is out of time and already removed: answer it */
    TD_SCHED_RECALL,  /* close `lane`'s gate, and call `td_sched_recall` */
    TD_SCHED_TIMEOUT, /* `lane` is silent for too long: end its worker */
} td_sched_verb;

typedef struct {
    td_sched_verb verb;
    td_lane *lane;
    td_batch *batch;
    td_job *job;
} td_sched_action;

void td_sched_init(td_sched *s, const td_sched_policy *policy);
bool td_sched_next(td_sched *s, uint64_t now_us, td_sched_action *action);
/* Valid once `td_sched_next` has returned false. TD_NEVER if nothing is pending. */
uint64_t td_sched_deadline_us(const td_sched *s);

/* False if the queue is full; the job then stays the caller's. */
bool td_sched_push(td_sched *s, td_job *job, uint64_t now_us);
/* Forgets a queued or sent job, answered or not. */
void td_sched_remove(td_sched *s, td_job *job);
td_job *td_sched_first_queued(const td_sched *s);

/* Clear `lane->accepting` to drain a lane. */
void td_sched_open_lane(td_sched *s, td_lane *lane);
/* The lane must hold no jobs: recall, then remove those that `td_lane_first_job` gives. */
void td_sched_close_lane(td_lane *lane);
/* The batch that the lane's next reply is about, or NULL. */
td_batch *td_lane_head(const td_lane *lane);
td_job *td_batch_first_job(const td_batch *batch);
td_job *td_lane_first_job(const td_lane *lane);
/* The lane reported progress on its head batch. */
void td_lane_heard(td_lane *lane, uint64_t now_us);
/* The head batch ran for `busy_us`, and all its jobs are removed. */
void td_sched_finish(td_sched *s, td_lane *lane, uint64_t busy_us, uint64_t now_us);
/* The worker did not run the head batch: its jobs queue again. */
void td_sched_skip(td_sched *s, td_lane *lane, uint64_t now_us);
/* Jobs of batches after `started_id` queue again. The emptied batches stay in the lane until the
 * worker skips them, so a frozen worker is not taken for a free one. */
void td_sched_recall(td_sched *s, td_lane *lane, uint64_t started_id);
