/* What all models share: the loop, and the facts about this machine and installation. */
#pragma once

#include <jansson.h>

#include "archive/scratch.h"
#include "config/pattern.h"
#include "config/settings.h"
#include "io/child.h"
#include "metrics/metrics.h"
#include "model/gpus.h"
#include "trace/tracer.h"

typedef struct {
    td_loop *loop;
    td_reaper reaper;
    td_metrics *metrics;
    td_tracer *tracer; /* NULL with tracing off */
    const td_settings *settings;
    json_t *model_settings; /* the `models` setting, parsed */
    td_pattern *hidden_env;
    char *lib_dir;                /* plug-ins, the native worker and the Python package */
    char *command_dir;            /* of the command as it was invoked, links kept; or NULL */
    json_t *environments;         /* Python prefixes that a build tree knows */
    const char *native_log_level; /* or NULL, for the server's */
    td_scratch downloads;         /* made by the first download */
    td_gpus gpus;
    unsigned cpus, next_worker_id;
} td_host;

/* `command` is argv[0]. Call `td_host_fini` whatever the result. */
bool td_host_init(td_host *h, td_loop *loop, const td_settings *settings, const char *command,
                  td_error *err);
void td_host_fini(td_host *h);

/* A new string: the absolute path of the interpreter for these settings; or NULL. */
char *td_host_find_python(const td_host *h, const td_settings *settings, td_error *err);
/* Whether model code must not get this environment variable. */
bool td_host_hides_variable(const td_host *h, td_str name);
/* As Python's tempfile chooses it. */
const char *td_temp_dir(void);
