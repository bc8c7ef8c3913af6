#include "sched/sequences.h"

#include <stdlib.h>

#include "sched/sched.h"

void td_sequences_init(td_sequences *t, const td_sequence_limits *limits) {
    *t = (td_sequences){.limits = *limits};
    td_list_init(&t->open);
    td_list_init(&t->just_idle);
}

static void untie(td_sequence *sequence) {
    if (sequence->lane) sequence->lane->sequence_count--;
    sequence->lane = NULL;
    td_list_remove(&sequence->in_lane);
}

static void forget(td_sequences *t, td_sequence *sequence) {
    untie(sequence);
    td_list_remove(&sequence->link);
    t->count--;
    free(sequence);
}

static void move_to(td_link *list, td_sequence *sequence) {
    td_list_remove(&sequence->link);
    td_list_append(list, &sequence->link);
}

void td_sequences_note_time(td_sequences *t, uint64_t now_us) {
    TD_EACH(td_sequence, sequence, &t->just_idle, link) {
        sequence->idle_since_us = now_us;
        move_to(&t->open, sequence);
    }
}

void td_sequences_fini(td_sequences *t) {
    td_sequences_note_time(t, 0);
    TD_EACH(td_sequence, sequence, &t->open, link) forget(t, sequence);
}

void td_sequences_sweep(td_sequences *t, uint64_t now_us) {
    td_sequences_note_time(t, now_us);
    TD_EACH(td_sequence, sequence, &t->open, link) {
        sequence->closed |= t->limits.life_us && now_us - sequence->opened_us >= t->limits.life_us;
        if (sequence->jobs) continue;
        if (sequence->closed || now_us - sequence->idle_since_us >= t->limits.idle_us)
            forget(t, sequence);
    }
}

static td_sequence *find_in(const td_link *list, td_str id) {
    TD_EACH(td_sequence, sequence, list, link) {
        if (td_str_eq(td_sequence_id(sequence), id)) return sequence;
    }
    return NULL;
}

/* A lost sequence is only a warning to its client, so it gives way to a new one. */
static bool make_room(td_sequences *t) {
    TD_EACH(td_sequence, sequence, &t->open, link) {
        if (t->count < t->limits.most_open) break;
        if (sequence->lost && !sequence->jobs) forget(t, sequence);
    }
    return t->count < t->limits.most_open;
}

td_sequence_verdict td_sequences_admit(td_sequences *t, td_str id, bool starts, uint64_t now_us,
                                       td_sequence **sequence) {
    td_sequences_sweep(t, now_us);
    td_sequence *known = *sequence = find_in(&t->open, id);
    if (known && known->lost && starts && !known->jobs) {
        forget(t, known);
    } else if (known) {
        if (known->lost) return TD_SEQUENCE_LOST;
        if (known->closed) return TD_SEQUENCE_CLOSED;
        return known->jobs < t->limits.most_jobs ? TD_SEQUENCE_OK : TD_SEQUENCE_BACKLOG;
    }
    *sequence = NULL;
    if (!make_room(t)) return TD_SEQUENCE_TOO_MANY;
    td_sequence *opened = *sequence = td_calloc(1, sizeof *opened + id.len);
    opened->opened_us = opened->idle_since_us = now_us;
    opened->id_bytes = id.len;
    memcpy(opened->id, id.ptr, id.len);
    td_list_append(&t->open, &opened->link);
    t->count++;
    return TD_SEQUENCE_OK;
}

void td_sequences_close(td_sequences *t, td_str id) {
    td_sequence *sequence = find_in(&t->open, id);
    if (!sequence) sequence = find_in(&t->just_idle, id);
    if (sequence) sequence->closed = true;
}

void td_sequence_add_job(td_sequences *t, td_sequence *sequence) {
    sequence->jobs++;
    move_to(&t->open, sequence);
}

void td_sequence_drop_job(td_sequences *t, td_sequence *sequence) {
    if (--sequence->jobs == 0) move_to(&t->just_idle, sequence);
}

void td_sequence_tie(td_sequence *sequence, td_lane *lane) {
    sequence->lane = lane;
    lane->sequence_count++;
    td_list_append(&lane->sequences, &sequence->in_lane);
}

void td_sequences_lose_lane(td_lane *lane) {
    TD_EACH(td_sequence, sequence, &lane->sequences, in_lane) {
        untie(sequence);
        sequence->lost = true;
    }
}
