/* What the commands that run trials do alike before and after. */
#pragma once

#include "archive/scratch.h"
#include "cli/cli.h"
#include "cli/plan.h"
#include "trial/report.h"

typedef struct {
    const char *name; /* torchd's argv[0] */
    td_scratch folder;
    td_report report;
} td_trial_command;

/* Catches interruptions, makes the private folder, turns the log into the report's journal, and
 * reads the settings. Returns the exit status if it fails, having said why. Call `_close` either
 * way. */
int td_trial_command_open(td_trial_command *c, td_invocation *in);
/* Visits the command's own models, and `list` in place of load_models unless it is NULL. No
 * snapshot's. */
bool td_trial_plan(td_invocation *in, const char *list, td_plan_visitor *visit, void *data,
                   td_error *err);
/* Returns `status`, unless the report could not be written. */
int td_trial_command_close(td_trial_command *c, int status);
/* First in `main`. */
bool td_trial_prepare_process(void);
