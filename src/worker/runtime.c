#include "worker/runtime.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "tensor/json_write.h"
#include "worker/gpu.h"

static bool check_plugin(const td_plugin *plugin, td_error *err) {
    if (!plugin)
        return td_fail(err, TD_INVALID_MODEL, "it does not export the symbol torchd_plugin");
    if (plugin->abi_major != TD_PLUGIN_ABI_MAJOR)
        return td_fail(err, TD_INVALID_MODEL,
                       "it was built for version %u of the plug-in ABI, and this torchd has "
                       "version %d; build it again with this torchd's plugin.h",
                       plugin->abi_major, TD_PLUGIN_ABI_MAJOR);
    if (!TD_PLUGIN_HAS(plugin, td_plugin, run))
        return td_fail(err, TD_INVALID_MODEL, "its `size` is %u; set it to sizeof(td_plugin)",
                       plugin->size);
    if (!plugin->platform || !plugin->load || !td_str_is_utf8(td_str_of(plugin->platform)))
        return td_fail(err, TD_INVALID_MODEL, "it must set `platform` and `load`");
    return true;
}

const td_plugin *td_plugin_open(const char *path, td_error *err) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        td_fail(err, TD_INVALID_MODEL, "cannot load the plug-in: %s", dlerror());
        return NULL;
    }
    const td_plugin *plugin = dlsym(library, "torchd_plugin");
    if (check_plugin(plugin, err)) return plugin;
    td_error_prefix(err, "cannot use the plug-in %s: ", path);
    return NULL;
}

bool td_runtime_explain(const td_runtime *runtime, td_plugin_status status, td_error *err) {
    td_code code = status == TD_PLUGIN_BAD_INPUT       ? TD_INVALID
                   : status == TD_PLUGIN_OUT_OF_MEMORY ? TD_OUT_OF_MEMORY
                                                       : TD_MODEL_FAILED;
    const char *message = runtime->host.error.message;
    return td_fail(err, code, "%s", *message ? message : "the plug-in failed and gave no reason");
}

bool td_runtime_init(td_runtime *runtime, const td_plugin *plugin, const td_worker_config *config,
                     td_buf *metrics, td_error *err) {
    *runtime = (td_runtime){.plugin = plugin};
    td_worker_host *host = &runtime->host;
    td_worker_host_init(host, config, metrics);
    td_plugin_load_args args = {.size = sizeof args,
                                .model_name = config->model_name,
                                .model_version = config->model_version,
                                .model_dir = config->model_dir,
                                .model_file = config->model_file,
                                .config_json = config->model_config,
                                .threads = config->threads,
                                .log_level = config->log_level,
                                .batch_size = (uint32_t)config->batch_size,
                                .language = &config->language};
    if (!td_gpu_choose(host, &args, err)) return false;
    td_plugin_status status = plugin->load(&host->services, &args, &runtime->model);
    host->loaded = status == TD_PLUGIN_OK;
    size_t inputs = host->signature.inputs.count, outputs = host->signature.outputs.count;
    bool complete = host->language.size || (outputs && plugin->run);
    if (!host->loaded || host->misdeclared || !complete) {
        if (host->loaded && !host->misdeclared)
            td_fail(&host->error, TD_INVALID_MODEL, "the plug-in %s",
                    outputs ? "must set `run`" : "declared no outputs");
        td_runtime_explain(runtime, status, err);
        if (status == TD_PLUGIN_UNSUPPORTED) err->code = TD_UNAVAILABLE;
        td_runtime_fini(runtime);
        return false;
    }
    runtime->input_pointers = td_calloc(inputs + 1, sizeof(td_tensor *));
    runtime->output_pointers = td_calloc(outputs + 1, sizeof(td_tensor *));
    runtime->outputs = td_calloc(outputs + 1, sizeof(td_tensor));
    for (size_t i = 0; i < outputs; i++) runtime->output_pointers[i] = &runtime->outputs[i];
    return true;
}

void td_runtime_fini(td_runtime *runtime) {
    const td_plugin *plugin = runtime->plugin;
    if (runtime->host.loaded && TD_PLUGIN_HAS(plugin, td_plugin, unload) && plugin->unload)
        plugin->unload(runtime->model);
    free(runtime->input_pointers);
    free(runtime->output_pointers);
    free(runtime->outputs);
    td_worker_host_fini(&runtime->host);
}

void td_runtime_prepare_call(td_runtime *runtime) {
    td_arena_fini(&runtime->host.scratch);
    runtime->host.error.message[0] = '\0';
}

/* Keys are the one tensor that a plug-in makes, and td_tensor_clone copies them whole. */
_Static_assert(
    sizeof(td_tensor) == offsetof(td_tensor, keys) + sizeof(void *),
    "an earlier plug-in's keys are shorter now: copy them, by their size, in check_output");

static bool keys_fit(const td_tensor *t, const td_tensor *keys) {
    return TD_PLUGIN_HAS(keys, td_tensor, keys) && t->rank >= 1 && keys->rank == 1 &&
           keys->shape[0] == t->shape[t->rank - 1] && !keys->keys &&
           (keys->dtype == TD_BYTES || keys->dtype == TD_INT64) &&
           (keys->data || keys->shape[0] == 0) && td_json_can_write(keys);
}

/* A shape may differ from the declared one: exporters often declare that of their example. */
static bool check_output(const td_tensor_spec *spec, const td_tensor *t, td_error *err) {
    if (spec->dtype != TD_ANY_TYPE && t->dtype != spec->dtype)
        return td_fail(err, TD_INVALID, "its type is not %s", td_dtype_name(spec->dtype));
    if (!td_dtype_about(t->dtype)) return td_fail(err, TD_INVALID, "it has no type");
    if (!td_tensor_check_shape(t, err)) return false;
    if (!t->data && td_tensor_count(t)) return td_fail(err, TD_INVALID, "it has no data");
    if (t->keys && !keys_fit(t, t->keys))
        return td_fail(err, TD_INVALID,
                       "its keys are not an INT64 or UTF-8 vector as long as its last dimension");
    return true;
}

static bool chose_its_shape(const td_tensor_spec *spec, const td_tensor *t) {
    if (spec->rank == TD_ANY_RANK || spec->dtype == TD_ANY_TYPE) return true;
    for (int i = 0; i < spec->rank; i++)
        if (spec->shape[i] == TD_ANY_SIZE && (i > 0 || t->shape[0] != 1)) return true;
    return false;
}

static void explain_unrunnable(const td_specs *specs, const td_tensor *inputs, td_error *err) {
    td_buf shapes = {0};
    bool chosen = false;
    for (size_t i = 0; i < specs->count; i++) {
        chosen |= chose_its_shape(&specs->items[i], &inputs[i]);
        td_buf_printf(&shapes, "%s'%s' of shape %s", i ? ", " : "", specs->items[i].name,
                      td_shape_text_of(inputs[i].shape, inputs[i].rank).text);
    }
    td_fail(err, chosen ? TD_INVALID : TD_MODEL_FAILED, "the model cannot run on %s: %s",
            td_buf_cstr(&shapes), err->message);
    td_buf_fini(&shapes);
    if (chosen) td_specs_explain(specs, "inputs", err);
}

/* Runs the model on what `input_pointers` holds. */
static td_plugin_status call(td_runtime *runtime) {
    const td_signature *signature = &runtime->host.signature;
    runtime->host.error.message[0] = '\0';
    for (size_t i = 0; i < signature->outputs.count; i++) {
        const td_tensor_spec *spec = &signature->outputs.items[i];
        runtime->outputs[i] = td_tensor_of(spec->dtype);
        runtime->outputs[i].rank = spec->rank;
        memcpy(runtime->outputs[i].shape, spec->shape, sizeof spec->shape);
    }
    td_plugin_run_args args = {.size = sizeof args,
                               .input_count = (uint32_t)signature->inputs.count,
                               .output_count = (uint32_t)signature->outputs.count,
                               .inputs = runtime->input_pointers,
                               .outputs = runtime->output_pointers};
    return runtime->plugin->run(runtime->model, &args);
}

/* NULL if its type is declared, or leaves no doubt. */
static const td_tensor *as_fp32(const td_tensor_spec *spec, const td_tensor *t, td_arena *arena) {
    if (spec->dtype != TD_ANY_TYPE || (t->dtype != TD_INT64 && t->dtype != TD_FP64)) return NULL;
    td_tensor *floats = td_arena_alloc(arena, sizeof *floats);
    *floats = *t;
    floats->dtype = TD_FP32;
    float *to = td_tensor_allocate(floats, arena);
    for (size_t at = 0, count = td_tensor_count(t); at < count; at++) {
        td_number number = td_dtype_load(t->dtype, (const int64_t *)t->data + at);
        if (td_dtype_store(TD_FP32, number, &to[at])) return NULL;
    }
    return floats;
}

/* JavaScript writes 1.0 as 1, and NumPy makes FP64 unasked, yet most models want FP32. Token ids
 * look the same, so each mix of the doubtful inputs is tried. */
static td_plugin_status call_with_floats(td_runtime *runtime, const td_tensor *inputs) {
    enum { MAX_DOUBTFUL = 4 };
    td_worker_host *host = &runtime->host;
    const td_specs *specs = &host->signature.inputs;
    const td_tensor *floats[MAX_DOUBTFUL];
    size_t places[MAX_DOUBTFUL];
    unsigned count = 0;
    for (size_t i = 0; i < specs->count && count < MAX_DOUBTFUL; i++) {
        floats[count] = as_fp32(&specs->items[i], &inputs[i], &host->scratch);
        if (floats[count]) places[count++] = i;
    }
    td_error causes = host->error;
    for (unsigned mix = 1; mix < 1U << count; mix++) {
        for (unsigned i = 0; i < count; i++)
            runtime->input_pointers[places[i]] = mix >> i & 1 ? floats[i] : &inputs[places[i]];
        td_plugin_status status = call(runtime);
        if (status != TD_PLUGIN_CANNOT_RUN) return status;
        if (!strstr(causes.message, host->error.message))
            td_fail(&causes, causes.code, "%s; tried with FP32: %s", causes.message,
                    host->error.message);
    }
    host->error = causes;
    return TD_PLUGIN_CANNOT_RUN;
}

const td_tensor *td_runtime_run(td_runtime *runtime, const td_tensor *inputs, td_error *err) {
    td_worker_host *host = &runtime->host;
    const td_signature *signature = &host->signature;
    td_runtime_prepare_call(runtime);
    for (size_t i = 0; i < signature->inputs.count; i++) runtime->input_pointers[i] = &inputs[i];
    td_plugin_status status = call(runtime);
    if (status == TD_PLUGIN_CANNOT_RUN) status = call_with_floats(runtime, inputs);
    if (status != TD_PLUGIN_OK) {
        /* Models name dimensions too loosely to refuse a request for this beforehand. After a
         * failure it is the likely cause, and clearer than what the runtime says. */
        if (!td_inputs_agree(&signature->inputs, inputs, err)) return NULL;
        td_runtime_explain(runtime, status, err);
        if (status == TD_PLUGIN_CANNOT_RUN) explain_unrunnable(&signature->inputs, inputs, err);
        return NULL;
    }
    for (size_t i = 0; i < signature->outputs.count; i++) {
        const td_tensor_spec *spec = &signature->outputs.items[i];
        if (check_output(spec, &runtime->outputs[i], err)) continue;
        td_fail(err, TD_MODEL_FAILED, "output '%s' cannot be sent: %s", spec->name, err->message);
        return NULL;
    }
    return runtime->outputs;
}
