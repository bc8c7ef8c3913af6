/* The YAML's `warmup`: runs before the worker says that it is ready, so that no client pays for
 * what a runtime leaves until its first runs. */
#pragma once

#include "worker/pipeline.h"
#include "worker/runtime.h"

typedef struct {
    bool asked; /* by the YAML, so a failure is the load's */
    int64_t runs;
    const char *request; /* a file that holds a prediction's body; NULL for zeros */
} td_warmup;

bool td_warmup_read(td_warmup *warmup, const td_worker_config *config, td_error *err);
/* It leaves no metrics behind. */
bool td_warmup_run(const td_warmup *warmup, td_runtime *runtime, const td_pipeline *pipeline,
                   td_json_reader *reader, td_error *err);
