/* The routes of workflows. Private to this folder. */
#pragma once

#include "api/routes.h"

/* workflows_predict.c */
void td_route_workflow_predict(td_exchange *x);
/* workflows.c */
void td_route_workflow_register(td_exchange *x);
void td_route_workflow_unregister(td_exchange *x);
void td_route_workflow_list(td_exchange *x);
void td_route_workflow_describe(td_exchange *x);
/* Whether the path names a workflow, and no model. */
bool td_exchange_names_workflow(const td_exchange *x);
/* The workflow that the path names. If there is none, the exchange is answered. */
struct td_workflow *td_exchange_workflow(td_exchange *x);
