/* A plug-in with its model loaded: the one place that runs one on tensors, and checks them. */
#pragma once

#include "worker/host.h"

typedef struct {
    td_worker_host host;
    const td_plugin *plugin;
    void *model;
    td_tensor *outputs;
    const td_tensor **input_pointers;
    td_tensor **output_pointers;
} td_runtime;

/* Opens the shared library at `path`, for good, and checks that its interface is ours. */
const td_plugin *td_plugin_open(const char *path, td_error *err);

/* On failure there is nothing to finish, and TD_UNAVAILABLE means that Python might do better. The
 * runtime must not move afterwards. */
bool td_runtime_init(td_runtime *runtime, const td_plugin *plugin, const td_worker_config *config,
                     td_buf *metrics, td_error *err);
void td_runtime_fini(td_runtime *runtime);

/* Frees what the plug-in's last call allocated, and forgets its message. */
void td_runtime_prepare_call(td_runtime *runtime);
/* The error for a call that returned `status`. Returns false. */
bool td_runtime_explain(const td_runtime *runtime, td_plugin_status status, td_error *err);

/* The outputs, in the signature's order and valid until the next run. On failure NULL, with
 * TD_INVALID, TD_MODEL_FAILED or TD_OUT_OF_MEMORY. */
const td_tensor *td_runtime_run(td_runtime *runtime, const td_tensor *inputs, td_error *err);
