/* What tracing is to do: the settings, and OpenTelemetry's variables where none was given. */
#pragma once

#include "config/settings.h"
#include "trace/context.h"

typedef struct {
    td_trace_sampler sampler;
    uint64_t delay_us, timeout_us;
    uint32_t queue_size;
    bool uses_header_variables; /* so that they hold our secret */
    /* For torchd-otlp: url, headers, resource, timeout_ms, gzip and perhaps ca_file. */
    json_t *job;
} td_trace_options;

/* Warns of each variable that has no effect. `job` is the caller's to free either way. */
bool td_trace_options_read(td_trace_options *o, const td_settings *s, td_error *err);
/* With tracing off: tells of settings and variables that look as if they had turned it on. */
void td_trace_options_note_unused(const td_settings *s);
bool td_trace_is_header_variable(td_str name);
