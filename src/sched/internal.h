/* What this folder's files call of each other. Private to it. */
#pragma once

#include "sched/sched.h"

/* sched.c: a batch for up to `most` jobs, which `td_batch_take` then moves out of the queue. */
td_batch *td_batch_open(td_sched *s, td_lane *lane, uint32_t most, uint64_t now_us);
void td_batch_take(td_sched *s, td_batch *batch, td_job *job, uint64_t now_us);
/* When `first` stops waiting for a full batch. */
uint64_t td_short_batch_due_us(const td_sched *s, const td_job *first);

/* overload.c: the queued job that a batch should begin with; NULL if the queue is empty. */
td_job *td_first_in_time(const td_sched *s, uint64_t now_us);
void td_note_missed_deadline(td_sched *s, const td_job *job, uint64_t now_us);
void td_note_service(td_sched *s, const td_batch *batch, uint64_t busy_us);

/* placing.c: dispatch where lanes differ in what they can take. */
bool td_placing_next(td_sched *s, uint64_t now_us, td_sched_action *action);
/* The jobs that the lane could be sent now, those that ride on a sequence's place aside. */
uint32_t td_lane_room(const td_sched *s, const td_lane *lane);
