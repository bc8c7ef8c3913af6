/* Makes spans' ids, and gets ended spans to the collector. Loop thread only.
 * With tracing off there is no tracer, so its users pay for one test of a pointer. */
#pragma once

#include "config/settings.h"
#include "io/child.h"
#include "metrics/metrics.h"
#include "trace/span.h"

typedef struct td_tracer td_tracer;

typedef struct {
    td_loop *loop;
    td_reaper *reaper;
    td_metrics *metrics;
    const td_settings *settings;
    const char *lib_dir;
} td_tracer_args;

/* Leaves NULL in `tracer` if it fails, or if tracing is off. */
bool td_tracer_new(const td_tracer_args *args, td_tracer **tracer, td_error *err);
/* Once the loop has ended. Blocks for at most 3 s, to send the spans that wait. */
void td_tracer_free(td_tracer *t);

/* For a request that has come with `parent`, which may be unset. Decides on sampling. */
td_trace_context td_tracer_join(td_tracer *t, const td_trace_context *parent);
td_trace_context td_tracer_child(td_tracer *t, const td_trace_context *parent);
/* Copies it, or drops it if too many wait. */
void td_tracer_emit(td_tracer *t, const td_span *span);

/* Whether this environment variable holds the collector's key. */
bool td_tracer_hides_variable(const td_tracer *t, td_str name);
