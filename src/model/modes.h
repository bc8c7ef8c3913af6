/* How a model's settings say that it is to be run: the scheduler's policy, and the shape of a
 * worker. */
#pragma once

#include "archive/package.h"
#include "config/settings.h"
#include "sched/sched.h"

typedef struct {
    td_sched_policy policy;
    const char *parallel_type;    /* "" for none */
    unsigned parallel_level;      /* GPUs in each worker; 0 unless there is a parallel type */
    unsigned ranks;               /* processes in each worker under torchrun; else 0 */
    unsigned rank_threads;        /* 0 to share the CPUs */
    bool is_settled, is_language; /* by the first worker that loaded */
    json_t *torchrun; /* its options, checked: flag names without the dashes, and text */
} td_modes;

/* Warns of each setting that cannot be followed. Borrows from `settings`. */
void td_modes_init(td_modes *modes, const td_settings *settings, const td_package *package);
/* Only a loaded worker can tell whether its model is a language model, whose requests then join and
 * leave at every step. False if an earlier worker told otherwise. */
bool td_modes_settle(td_modes *modes, const td_settings *settings, const td_package *package,
                     bool is_language);
void td_modes_fini(td_modes *modes);
