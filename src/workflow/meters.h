/* A workflow's metrics. Its nodes have those of models. */
#pragma once

#include "model/meters.h"
#include "workflow/graph.h"

/* All zeros holds no series. */
typedef struct {
    td_series *outcomes[TD_REQUEST_OUTCOME_COUNT];
    td_series *duration;
    td_series *retries[TD_MAX_NODES], *failures[TD_MAX_NODES];
} td_workflow_meters;

void td_workflow_meters_init(td_workflow_meters *m, td_metrics *metrics, const char *name,
                             const td_graph *graph);
void td_workflow_meters_fini(td_workflow_meters *m);
/* `code` is TD_OK for an answer. */
void td_workflow_meters_request(td_workflow_meters *m, td_code code, uint64_t duration_us);
