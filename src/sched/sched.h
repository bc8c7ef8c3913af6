/* One model's queue, batcher and dispatch policy. It touches no socket and reads no clock: the
 * caller reports events, takes decisions from `td_sched_next` until there are none, and calls
 * again at `td_sched_deadline_us`.
 *
 * A job waits in the queue until a lane (a worker) is free and a batch is due. A lane's batches end
 * in the order sent. A fast model's lanes are sent a few batches ahead; those are recalled when the
 * batch before them stalls or one of their jobs is removed, so being sent ahead never costs a job
 * more than waiting in the queue would. Once a long queue loses callers, its jobs that would end
 * too late are passed over.
 *
 * Under the other kinds of `td_lanes` a lane holds several batches at once, which end in any order.
 * There, and with sequences, nothing is sent ahead.
 *
 * The caller owns jobs and lanes; the scheduler owns batches and sequences. */
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "base/list.h"
#include "sched/pace.h"
#include "sched/sequences.h"

typedef struct td_batch td_batch;

typedef enum {
    TD_BATCH_SHARED, /* with its neighbours of this class */
    TD_BATCH_ALONE,  /* keeps its place in the queue, and so ends the batch before it */
} td_batch_class;

typedef struct {
    uint64_t deadline_us;  /* set by the caller: for the whole job; TD_NEVER for none */
    uint64_t bytes;        /* set by the caller */
    td_sequence *sequence; /* set by the caller, from `td_sequences_admit`; or NULL */
    uint64_t arrived_us, sent_us;
    td_link link;    /* while queued */
    td_batch *batch; /* once sent */
    uint32_t index;
    td_batch_class batch_class; /* set by the caller */
} td_job;

struct td_lane {
    td_link link; /* in the scheduler from `open` to `close` */
    td_link batches;
    td_link sequences;
    uint32_t batch_count, sequence_count;
    uint32_t places_taken; /* by its jobs; those of one sequence share a place */
    uint32_t pauses;       /* kept by the caller: while it is not listening, silence is no fault */
    uint64_t last_sent_id;
    uint64_t recalled_id; /* no batch up to this one needs another recall */
    uint64_t head_since_us, heard_us;
    bool accepting, wants_recall, timed_out;
    bool finishing; /* set by the caller: it accepts nothing but the jobs of its own sequences */
};

struct td_batch {
    td_link link;
    td_lane *lane;
    uint64_t id;
    uint64_t heard_us; /* with `overdue`, for TD_LANES_CONCURRENT */
    bool overdue;
    bool lost_job; /* to its deadline, or because its caller left */
    uint32_t count;
    td_job *jobs[]; /* NULL where a job was removed or recalled */
};

typedef enum {
    TD_LANES_IN_TURN,    /* a lane runs one batch after the other */
    TD_LANES_STEPPING,   /* it advances all its jobs together, and new ones join without waiting */
    TD_LANES_CONCURRENT, /* its batches run apart, so one's silence is no fault of the others */
} td_lanes;

typedef struct {
    td_lanes lanes;
    uint32_t places; /* in a lane that holds several batches */
    uint32_t queue_size, batch_size;
    uint64_t max_batch_bytes; /* a job over this goes alone */
    uint64_t max_delay_us;
    uint64_t queue_timeout_us;    /* from arrival to being sent */
    uint64_t response_timeout_us; /* a busy lane's longest silence */
    bool adaptive;                /* `max_delay_us` is only an upper bound */
    bool tickets;                 /* a job is taken only if a lane is free for it */
    bool never_ahead;
    td_sequence_limits sequences;
} td_sched_policy;

typedef struct {
    td_sched_policy policy;
    bool hurry; /* set by the caller when no more jobs will come: short batches go at once */
    td_link queue, lanes;
    uint32_t queued, outstanding; /* the second counts sent jobs too */
    uint32_t queued_alone;        /* of the first, those of TD_BATCH_ALONE */
    uint64_t next_expiry_us;      /* no job expires before this */
    td_pace pace;
    td_sequences sequences;
    uint64_t pass, placing_due_us; /* placing.c's */
} td_sched;

typedef enum {
    TD_SCHED_SEND,    /* write `batch` to `lane` */
    TD_SCHED_EXPIRE,  /* `job` is removed, from `batch` unless that is NULL: answer it */
    TD_SCHED_RECALL,  /* close `lane`'s gate, and call `td_sched_recall` */
    TD_SCHED_TIMEOUT, /* `lane` is silent for too long: end its worker */
} td_sched_verb;

typedef enum {
    TD_OUT_OF_TIME,  /* its own deadline, or the queue's */
    TD_BATCH_SILENT, /* for the response time-out */
    TD_STATE_LOST,   /* its sequence's lane has closed */
} td_expiry;

typedef struct {
    td_sched_verb verb;
    td_expiry cause;
    td_lane *lane;
    td_batch *batch;
    td_job *job;
} td_sched_action;

void td_sched_init(td_sched *s, const td_sched_policy *policy);
void td_sched_fini(td_sched *s);
bool td_sched_next(td_sched *s, uint64_t now_us, td_sched_action *action);
/* Valid once `td_sched_next` has returned false. TD_NEVER if nothing is pending. */
uint64_t td_sched_deadline_us(const td_sched *s);

/* False if the queue is full or has no ticket. */
bool td_sched_has_room(const td_sched *s);
/* There must be room. */
void td_sched_push(td_sched *s, td_job *job, uint64_t now_us);
/* Comes before the job is removed. */
void td_sched_caller_left(td_sched *s, const td_job *job, uint64_t now_us);
/* Forgets a queued or sent job, answered or not. */
void td_sched_remove(td_sched *s, td_job *job);
td_job *td_sched_first_queued(const td_sched *s);

/* Clear `lane->accepting` to drain a lane. */
void td_sched_open_lane(td_sched *s, td_lane *lane);
/* The lane must hold no jobs: recall, then remove those that `td_lane_first_job` gives. */
void td_sched_close_lane(td_lane *lane);
td_batch *td_lane_head(const td_lane *lane);
/* The batch with this id, if the lane may speak of it now; else NULL. */
td_batch *td_sched_find_batch(const td_sched *s, const td_lane *lane, uint64_t id);
td_job *td_batch_first_job(const td_batch *batch);
td_job *td_lane_first_job(const td_lane *lane);
/* Whether a job is sent to the lane, or waits for it alone. */
bool td_lane_has_work(const td_lane *lane);
/* The caller listens to the lane again, after a pause. */
void td_lane_resume(td_lane *lane, uint64_t now_us);
/* The lane reported progress on the batch. */
void td_sched_heard(const td_sched *s, td_batch *batch, uint64_t now_us);
/* The batch ran for `busy_us`, and all its jobs are removed. */
void td_sched_finish(td_sched *s, td_batch *batch, uint64_t busy_us, uint64_t now_us);
/* The worker did not run the head batch: its jobs queue again. */
void td_sched_skip(td_sched *s, td_lane *lane, uint64_t now_us);
/* Jobs of batches after `started_id` queue again. The emptied batches stay in the lane until the
 * worker skips them, so a frozen worker is not taken for a free one. */
void td_sched_recall(td_sched *s, td_lane *lane, uint64_t started_id);
