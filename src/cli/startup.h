/* The models to load at start-up. */
#pragma once

#include "cli/server.h"

/* Starts to register the models that cli/plan.h finds, and to keep snapshots. `done` is called for
 * each, when its workers have loaded or it has failed; but not for one that is only skipped. */
bool td_startup_load(td_registry *r, const td_server_args *args,
                     void (*done)(void *data, td_model *model, const td_error *err), void *data,
                     td_error *err);
/* Warns of entries in the `models` setting that fit no model. */
void td_startup_check_settings(const td_registry *r);
