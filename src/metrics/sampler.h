/* The system's metrics, taken at the start and at every `metric_time_interval`: by a thread and
 * nvidia-smi, or else by the user's `system_metrics_cmd`. Loop thread only. */
#pragma once

#include "config/settings.h"
#include "io/child.h"
#include "metrics/metrics.h"

typedef struct {
    td_loop *loop;
    td_reaper *reaper;
    td_metrics *metrics;
    const td_settings *settings;
    const char *python; /* for the user's script, or NULL; not kept */
    const char *lib_dir;
    bool has_gpus;
} td_sampler_args;

typedef struct td_sampler td_sampler;

/* NULL if the settings ask for none. */
td_sampler *td_sampler_new(const td_sampler_args *args);
/* Outside the loop, which it runs until a reading in progress has ended. */
void td_sampler_free(td_sampler *s);
