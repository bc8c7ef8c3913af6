/* Runs .onnx files through ONNX Runtime. */
#include <stdlib.h>

#include "inspect.h"
#include "ports.h"
#include "providers.h"
#include "values.h"

typedef struct {
    ort_library ort;
    ort_env *env;
    ort_memory *memory;
    ort_session *session;
    onnx_ports inputs, outputs;
} onnx_model;

static void unload(void *state) {
    onnx_model *model = state;
    ort_library *ort = &model->ort;
    if (model->env) {
        onnx_ports_fini(ort, &model->inputs);
        onnx_ports_fini(ort, &model->outputs);
        ort->api.ReleaseSession(model->session);
        ort->api.ReleaseMemoryInfo(model->memory);
        ort->api.ReleaseEnv(model->env);
    }
    free(model);
}

static bool create_session(onnx_model *model, const td_plugin_load_args *args) {
    ort_library *ort = &model->ort;
    /* Its errors reach us as results. Logged as well, they would let any client fill the log. */
    int log_level = args->log_level == TD_PLUGIN_DEBUG ? ORT_LOG_WARNING : ORT_LOG_FATAL;
    ort_options *options = NULL;
    bool ok =
        ORT_CALL(ort, CreateEnv, log_level, "torchd", &model->env) &&
        ORT_CALL(ort, DisableTelemetryEvents, model->env) &&
        ORT_CALL(ort, CreateCpuMemoryInfo, 0, 0, &model->memory) &&
        ORT_CALL(ort, CreateSessionOptions, &options) &&
        ORT_CALL(ort, SetSessionGraphOptimizationLevel, options, ORT_OPTIMIZE_ALL) &&
        ORT_CALL(ort, SetIntraOpNumThreads, options, (int)args->threads) &&
        /* Idle threads would spin on cores that the server and other workers need. */
        ORT_CALL(ort, AddSessionConfigEntry, options, "session.intra_op.allow_spinning", "0") &&
        onnx_add_providers(ort, options, args) &&
        ORT_CALL(ort, CreateSession, model->env, args->model_file, options, &model->session);
    ort->api.ReleaseSessionOptions(options);
    return ok;
}

static td_plugin_status load(td_plugin_host *host, const td_plugin_load_args *args, void **state) {
    if (onnx_is_lfs_pointer(args->model_file))
        return host->fail(host, TD_PLUGIN_FAILED,
                          "%s is a Git LFS pointer, not the model; run 'git lfs pull'",
                          args->model_file);
    if (args->batch_size > 1 && onnx_quantizes_dynamically(args->model_file))
        host->forbid_joining(host,
                             "the model is dynamically quantised, so they would share a scale");
    onnx_model *model = calloc(1, sizeof *model);
    if (!model) return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for the model");
    ort_library *ort = &model->ort;
    *ort = (ort_library){.host = host, .failure = TD_PLUGIN_FAILED, .loading = args->model_file};
    if (!ort_open(ort) || !create_session(model, args) ||
        !onnx_declare_inputs(ort, model->session, &model->inputs) ||
        !onnx_declare_outputs(ort, model->session, &model->outputs)) {
        td_plugin_status failure = ort->failure;
        unload(model);
        return failure;
    }
    ort->loading = NULL;
    host->log(host, TD_PLUGIN_DEBUG, "ONNX Runtime %s, threads: %u", ort->api.version,
              args->threads);
    *state = model;
    return TD_PLUGIN_OK;
}

static td_plugin_status run(void *state, const td_plugin_run_args *args) {
    onnx_model *model = state;
    ort_library *ort = &model->ort;
    onnx_ports *in = &model->inputs, *out = &model->outputs;
    onnx_ports_release_values(ort, out); /* the host has read the last run's by now */
    bool ok = true;
    for (size_t i = 0; ok && i < in->count; i++)
        ok = onnx_wrap(ort, model->memory, args->inputs[i], in->names[i], &in->values[i]);
    ok = ok && ORT_CALL(ort, Run, model->session, NULL, in->names, in->values, in->count,
                        out->names, out->count, out->values);
    for (size_t i = 0; ok && i < out->count; i++)
        ok = out->are_maps[i]
                 ? onnx_unwrap_maps(ort, out->values[i], out->names[i], args->outputs[i])
                 : onnx_unwrap(ort, out->values[i], out->names[i], args->outputs[i]);
    onnx_ports_release_values(ort, in);
    return ok ? TD_PLUGIN_OK : ort->failure;
}

const td_plugin torchd_plugin = {
    .size = sizeof(td_plugin),
    .abi_major = TD_PLUGIN_ABI_MAJOR,
    .platform = "onnxruntime_onnx",
    .load = load,
    .run = run,
    .unload = unload,
};
