/* The check of one model or workflow: loads it, sends it its inputs, and compares the answers. */
#pragma once

#include "check/request.h"
#include "model/load.h"
#include "trial/command.h"

typedef struct {
    td_check_request request;
    td_trial_command command;
    json_t *model_settings; /* the `models` setting, parsed */
    json_t *start_up_files; /* a set: the base names of the start-up models */
    bool migrating;         /* with TorchServe's defaults, so differences from it are reported */
    bool in_detail;         /* the user named these models, rather than a whole store */
    unsigned models, workflows;
} td_check;

/* A `td_plan_visitor`. */
void td_check_model(void *check, const td_load_args *model);
