/* Runs a batch's jobs, joining those of one shape along the first dimension. It never pads.
 *
 * Joining is right only if each output row depends on its own input row alone, and no model file
 * says whether that is so. Three checks stand in for it. The signature must allow it. Every joined
 * run must give as many rows as it took. And the first groups are trials: they run both joined and
 * singly, are answered from the single runs, and one difference ends joining for good. That catches
 * what shapes cannot show: a mean or a sort over the batch, or a first dimension that is time. */
#pragma once

#include "worker/results.h"
#include "worker/runtime.h"

enum { TD_JOIN_TRIALS = 4, TD_JOIN_TRIAL_EVERY = 256 };

typedef struct {
    td_runtime *runtime;
    td_results *results;
    bool joining;
    unsigned groups; /* since the first trials; now and then one is a trial again */
    /* Trials passed. Equal requests can hide that rows mix, so they vouch only for their like. */
    unsigned passed_equal, passed_different;
} td_joiner;

void td_joiner_init(td_joiner *joiner, td_runtime *runtime, td_results *results);
/* Gives every job one result. It reorders `jobs`, and takes its memory from `arena`. */
void td_joiner_run(td_joiner *joiner, td_job *jobs, size_t count, td_arena *arena);
