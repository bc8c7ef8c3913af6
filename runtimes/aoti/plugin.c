/* Runs models that AOTInductor compiled, .pt2 or .so, through torch's stable C shim. */
#include <stdlib.h>
#include <string.h>

#include "language.h"
#include "names.h"
#include "target.h"
#include "tensors.h"

typedef struct {
    aoti_language language; /* first, for its functions get this state */
    aoti_model model;
    char *path;
    torch_config config;
    json_t *input_names, *output_names;
} aoti_plugin;

static void unload(void *state) {
    aoti_plugin *plugin = state;
    aoti_language_fini(&plugin->language);
    aoti_model_close(&plugin->model);
    torch_config_fini(&plugin->config);
    json_decref(plugin->input_names);
    json_decref(plugin->output_names);
    free(plugin->path);
    free(plugin);
}

/* The device is compiled in, so a choice of device can only be checked. */
static td_plugin_status choose_device(aoti_model *model, const td_plugin_load_args *args) {
    td_plugin_host *host = model->shim.host;
    const char *path = model->package.path;
    if (!aoti_needs_gpu(&model->package)) {
        if (args->gpu_required)
            return host->fail(host, TD_PLUGIN_FAILED,
                              "a GPU was asked for, but %s was compiled for the CPU; compile it "
                              "again with the model on a GPU, or set `deviceType: cpu`",
                              path);
        if (args->gpu_id != TD_ON_CPU)
            host->log(host, TD_PLUGIN_INFO, "running on the CPU, for which the model was compiled");
        return TD_PLUGIN_OK;
    }
    const char *problem = args->gpu_id == TD_ON_CPU ? "this worker has none"
                                                    : torch_library_add_cuda(&model->shim.torch);
    if (problem)
        return host->fail(host, TD_PLUGIN_FAILED,
                          "%s was compiled for a CUDA GPU, but %s; serve it on one, with a CUDA "
                          "build of torch, or compile it again on the CPU",
                          path, problem);
    model->shim.gpu_id = args->gpu_id;
    host->log(host, TD_PLUGIN_INFO, "running on GPU %d", args->gpu_id);
    return TD_PLUGIN_OK;
}

static td_plugin_status make_room(aoti_plugin *plugin, td_plugin_host *host) {
    aoti_model *model = &plugin->model;
    size_t inputs = model->container.input_count, outputs = model->container.output_count;
    model->inputs = (aoti_inputs){.items = calloc(inputs + 1, sizeof(aoti_input)), .count = inputs};
    model->arguments = calloc(inputs + 1, sizeof(aoti_tensor *));
    model->results = calloc(outputs + 1, sizeof(aoti_tensor *));
    model->approved = calloc(inputs + 1, sizeof(td_tensor));
    plugin->input_names = aoti_names(model->container.input_tree, inputs, "input");
    plugin->output_names = aoti_names(model->container.output_tree, outputs, "output");
    return model->inputs.items && model->arguments && model->results && model->approved
               ? TD_PLUGIN_OK
               : host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for the model");
}

static bool all_described(const aoti_inputs *inputs) {
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->items[i].spec.dtype == TD_ANY_TYPE || inputs->items[i].spec.rank == TD_ANY_RANK)
            return false;
    return true;
}

static td_plugin_status learn_inputs(aoti_plugin *plugin, td_plugin_host *host) {
    aoti_model *model = &plugin->model;
    aoti_inputs *inputs = &model->inputs;
    td_plugin_status status = aoti_inputs_learn(inputs, host, model->package.source);
    if (!status) status = aoti_inputs_refine(inputs, host, &plugin->config.inputs);
    if (status) return status;
    free(model->package.source);
    model->package.source = NULL;
    model->container.checks_inputs = !inputs->complete;
    return TD_PLUGIN_OK;
}

static td_plugin_status declare_inputs(aoti_plugin *plugin, td_plugin_host *host) {
    aoti_model *model = &plugin->model;
    aoti_inputs *inputs = &model->inputs;
    if (!all_described(inputs) && !aoti_package_mentions(&model->package, AOTI_CHECK_VARIABLE))
        return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                          "%s neither states nor checks its inputs; list each one's datatype and "
                          "shape under `inputs` in the model's YAML",
                          plugin->path);
    for (size_t i = 0; i < inputs->count; i++) {
        td_tensor_spec *spec = &inputs->items[i].spec;
        if (!spec->name) spec->name = json_string_value(json_array_get(plugin->input_names, i));
        host->declare_input(host, spec);
    }
    return TD_PLUGIN_OK;
}

/* Whether the model ran on zeros, which is the only way to learn its outputs' types. */
static bool try_on_zeros(aoti_model *model) {
    size_t count = model->inputs.count;
    td_tensor *samples = calloc(count + 1, sizeof *samples);
    const td_tensor **pointers = calloc(count + 1, sizeof(td_tensor *));
    bool ok = samples && pointers && model->inputs.complete;
    for (size_t i = 0; ok && i < count; i++) {
        samples[i] = aoti_input_sample(&model->inputs.items[i]);
        pointers[i] = &samples[i];
    }
    ok = ok && aoti_model_run(model, pointers) == TD_PLUGIN_OK;
    free(pointers);
    free(samples);
    return ok;
}

static td_plugin_status declare_outputs(aoti_plugin *plugin, td_plugin_host *host) {
    aoti_model *model = &plugin->model;
    const torch_specs *yaml = &plugin->config.outputs;
    size_t count = model->container.output_count;
    if (yaml->count && yaml->count != count)
        return host->fail(host, TD_PLUGIN_FAILED,
                          "the model has %zu outputs, and its YAML lists %zu", count, yaml->count);
    bool ran = try_on_zeros(model);
    for (size_t i = 0; i < count; i++) {
        td_tensor_spec spec = yaml->count ? yaml->items[i] : torch_open_spec(NULL);
        if (!spec.name) spec.name = json_string_value(json_array_get(plugin->output_names, i));
        td_tensor seen = {.dtype = TD_ANY_TYPE, .rank = TD_ANY_RANK};
        if (ran && aoti_tensor_describe(&model->shim, model->results[i], &seen))
            return TD_PLUGIN_UNSUPPORTED;
        if (spec.dtype == TD_ANY_TYPE) spec.dtype = seen.dtype;
        if (ran && spec.dtype != seen.dtype)
            return host->fail(host, TD_PLUGIN_FAILED, "output '%s' is %s, and the YAML says %s",
                              spec.name, torch_dtype_name(seen.dtype),
                              torch_dtype_name(spec.dtype));
        if (spec.rank == TD_ANY_RANK) {
            spec.rank = seen.rank;
            for (int d = 0; d < spec.rank; d++) spec.shape[d] = TD_ANY_SIZE;
        }
        host->declare_output(host, &spec);
    }
    return TD_PLUGIN_OK;
}

static td_plugin_status load(td_plugin_host *host, const td_plugin_load_args *args, void **state) {
    aoti_plugin *plugin = calloc(1, sizeof *plugin);
    if (plugin) plugin->path = strdup(args->model_file);
    if (!plugin || !plugin->path) {
        free(plugin);
        return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for the model");
    }
    aoti_model *model = &plugin->model;
    aoti_explain_illegal_instructions();
    td_plugin_status status = torch_config_init(&plugin->config, host, args->config_json);
    if (!status) status = aoti_package_open(&model->package, host, plugin->path);
    if (!status) status = aoti_check_target(&model->package, host);
    if (!status) status = aoti_shim_open(&model->shim, host, args->threads);
    if (!status) status = choose_device(model, args);
    if (!status)
        status = aoti_container_open(&model->container, &model->shim, &model->package, false);
    if (!status) status = make_room(plugin, host);
    if (!status) status = learn_inputs(plugin, host);
    if (!status && *args->language->tokenizer_file) {
        status = aoti_language_declare(&plugin->language, model, args->language);
    } else {
        if (!status) status = declare_inputs(plugin, host);
        if (!status) status = declare_outputs(plugin, host);
    }
    if (status)
        unload(plugin);
    else
        *state = plugin;
    return status;
}

static td_plugin_status run(void *state, const td_plugin_run_args *args) {
    aoti_model *model = &((aoti_plugin *)state)->model;
    td_plugin_status status = aoti_model_run(model, args->inputs);
    for (size_t i = 0; !status && i < args->output_count; i++)
        status = aoti_tensor_read(&model->shim, model->results[i], args->outputs[i]);
    return status;
}

const td_plugin torchd_plugin = {
    .size = sizeof(td_plugin),
    .abi_major = TD_PLUGIN_ABI_MAJOR,
    .platform = "pytorch_aoti",
    .load = load,
    .run = run,
    .unload = unload,
};
