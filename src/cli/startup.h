/* The models and workflows to load at start-up. */
#pragma once

#include "cli/server.h"
#include "workflow/workflows.h"

/* Each is called when something has loaded or has failed; but not for a model that is only skipped.
 */
typedef struct {
    void (*model)(void *data, td_model *model, const td_error *err);
    void (*workflow)(void *data, const td_workflow *workflow, const td_error *err);
    void *data;
} td_startup_listener;

/* Starts to register what cli/plan.h finds and `load_workflows` names, and to keep snapshots. */
bool td_startup_load(td_workflows *workflows, const td_server_args *args,
                     const td_startup_listener *listener, td_error *err);
/* Warns of entries in the `models` setting that fit no model. */
void td_startup_check_settings(const td_registry *r);
