/* A stateful model's open sequences. Each is tied to the lane that holds its state. Time ends a
 * sequence only when the table is next used, so it needs no timer. */
#pragma once

#include <stdint.h>

#include "base/list.h"
#include "base/str.h"

typedef struct td_lane td_lane;

typedef struct {
    td_link link;
    td_link in_lane;
    td_lane *lane; /* NULL until a lane is open, and once that is lost */
    uint64_t opened_us;
    uint64_t idle_since_us;
    uint32_t jobs, sent;   /* the second is a part of the first */
    uint64_t seen_in_pass; /* the scheduler's */
    bool closed;           /* takes no more jobs, and goes after its last */
    bool lost;             /* its lane closed, and its state with it */
    size_t id_bytes;
    char id[];
} td_sequence;

typedef struct {
    uint32_t most_open; /* 0 if the model keeps no sequences */
    uint32_t most_jobs; /* in one sequence, sent or not */
    uint32_t most_sent;
    uint64_t idle_us, life_us; /* the second may be 0, for no end */
} td_sequence_limits;

typedef struct {
    td_sequence_limits limits;
    td_link open, just_idle;
    uint32_t count;
} td_sequences;

typedef enum {
    TD_SEQUENCE_OK,
    TD_SEQUENCE_TOO_MANY,
    TD_SEQUENCE_BACKLOG,
    TD_SEQUENCE_CLOSED,
    TD_SEQUENCE_LOST,
} td_sequence_verdict;

void td_sequences_init(td_sequences *t, const td_sequence_limits *limits);
/* No sequence may have a job. */
void td_sequences_fini(td_sequences *t);

/* The sequence for a new job; an unknown id opens one. A lost one is refused until it would have
 * been idle for too long, unless the caller `starts` afresh: going on without its state would give
 * wrong answers silently. */
td_sequence_verdict td_sequences_admit(td_sequences *t, td_str id, bool starts, uint64_t now_us,
                                       td_sequence **sequence);
void td_sequences_close(td_sequences *t, td_str id);

void td_sequence_add_job(td_sequences *t, td_sequence *sequence);
/* The sequence counts as idle from the next `td_sequences_note_time`, if that was its last. */
void td_sequence_drop_job(td_sequences *t, td_sequence *sequence);
void td_sequences_note_time(td_sequences *t, uint64_t now_us);

void td_sequence_tie(td_sequence *sequence, td_lane *lane);
void td_sequences_lose_lane(td_lane *lane);

static inline td_str td_sequence_id(const td_sequence *sequence) {
    return (td_str){sequence->id, sequence->id_bytes};
}
/* Forgets those that have lapsed or are closed, which `count` includes until then. */
void td_sequences_sweep(td_sequences *t, uint64_t now_us);
