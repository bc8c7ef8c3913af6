/* Private to this folder. */
#pragma once

#include "workflow/workflows.h"

/* workflows.c. A workflow changes phase in a task, since news comes from inside others' loops. */
void td_workflow_changed(td_workflow *w);
/* Ends its registration, unless that has ended. */
void td_workflow_fail(td_workflow *w, const td_error *err);
/* At start-up, tells of a failure that the workflow may outlive. */
void td_workflow_report_setback(td_workflow *w, const td_error *err);

/* opening.c: downloads the archive, if need be, and fills `w->bundle`. */
typedef struct td_opening td_opening;
/* Clears `w->opening` at its end, which is later. */
void td_opening_start(td_workflow *w, const char *location);
/* It may end at once. Accepts NULL. */
void td_opening_cancel(td_opening *o);

/* nodes.c */
/* Claims their names, and starts to load them. */
bool td_nodes_load(td_workflow *w, td_error *err);
bool td_nodes_are_loading(const td_workflow *w);
/* Gives up their names, and counts their models in `w->leaving` until they have gone. */
void td_nodes_remove(td_workflow *w, uint64_t drain_us);

/* run.c */
/* Starts those that waited for the nodes to load. */
void td_runs_resume(td_workflow *w);
/* Withdraws them from their nodes, and fails them. */
void td_runs_abort(td_workflow *w, const char *why);
