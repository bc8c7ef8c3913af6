/* Runs the server with each setup in turn, and prints each measurement as it is made. */
#pragma once

#include "base/bar.h"
#include "model/load.h"
#include "trial/command.h"
#include "tune/plan.h"

/* The clients at least double from one to the next. */
enum { TD_MAX_POINTS_A_SETUP = 11 };

typedef struct {
    td_trial_command command;
    td_tune_request request;
    td_setup setups[TD_MAX_SETUPS];
    size_t setup_count;

    td_point points[TD_MAX_SETUPS * TD_MAX_POINTS_A_SETUP];
    size_t point_count;

    /* What the setups so far have shown. */
    bool is_described, is_language_model;
    double worker_mb;
    unsigned failing_batch_size; /* or 0 */
    td_bar bar;
} td_sweep;

/* A `td_plan_visitor`. If it leaves no point, it has said why. */
void td_sweep_model(void *sweep, const td_load_args *model);
