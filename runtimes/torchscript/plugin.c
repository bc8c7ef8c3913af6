/* Runs TorchScript files. They name the parameters of `forward` but state no types or shapes, so
 * what the YAML does not declare is left to each request. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../torch/config.h"
#include "../torch/sniff.h"
#include "loader.h"

typedef struct {
    td_plugin_host *host;
    torch_config config;
    const ts_shim *shim;
    ts_module *module;
    ts_signature signature;
    size_t *places;              /* each input's, among the parameters */
    const td_tensor **arguments; /* each parameter's */
} ts_model;

static void unload(void *state) {
    ts_model *model = state;
    if (model->module) model->shim->close(model->module);
    torch_config_fini(&model->config);
    free(model->places);
    free(model->arguments);
    free(model);
}

static td_plugin_status read_options(const ts_model *model, ts_options *options) {
    const json_t *section = json_object_get(model->config.document, "torchscript");
    const json_t *optimize = json_object_get(section, "optimize");
    options->optimize = !json_is_false(optimize);
    if (!section || (json_is_boolean(optimize) && json_object_size(section) == 1))
        return TD_PLUGIN_OK;
    return model->host->fail(model->host, TD_PLUGIN_FAILED,
                             "`torchscript` in the model's YAML must be {optimize: true} or "
                             "{optimize: false}");
}

/* The count of parameters if none is called that. */
static size_t find_parameter(const ts_signature *signature, const char *name) {
    size_t at = 0;
    while (at < signature->parameter_count &&
           (!name || strcmp(signature->parameters[at].name, name) != 0))
        at++;
    return at;
}

/* The YAML's inputs go by name if every one is a parameter's, and otherwise by place. Without any,
 * the inputs are the parameters that have no default. */
static td_plugin_status place_inputs(ts_model *model, size_t *count) {
    const ts_signature *signature = &model->signature;
    const torch_specs *yaml = &model->config.inputs;
    if (yaml->count > signature->parameter_count)
        return model->host->fail(model->host, TD_PLUGIN_FAILED,
                                 "the model takes %zu inputs, and its YAML lists %zu",
                                 signature->parameter_count, yaml->count);
    bool by_name = true;
    for (size_t i = 0; i < yaml->count; i++) {
        model->places[i] = find_parameter(signature, yaml->items[i].name);
        by_name &= model->places[i] < signature->parameter_count;
    }
    for (size_t i = 0; !by_name && i < yaml->count; i++) model->places[i] = i;
    *count = yaml->count;
    for (size_t at = 0; at < signature->parameter_count; at++) {
        bool settled = signature->parameters[at].has_default;
        for (size_t i = 0; i < yaml->count; i++) settled |= model->places[i] == at;
        if (settled) continue;
        if (yaml->count)
            return model->host->fail(model->host, TD_PLUGIN_FAILED,
                                     "the model needs '%s' too; add it to `inputs` in its YAML",
                                     signature->parameters[at].name);
        model->places[(*count)++] = at;
    }
    return TD_PLUGIN_OK;
}

static td_plugin_status declare_inputs(ts_model *model) {
    td_plugin_host *host = model->host;
    const torch_specs *yaml = &model->config.inputs;
    model->places = calloc(model->signature.parameter_count + 1, sizeof(size_t));
    model->arguments = calloc(model->signature.parameter_count + 1, sizeof(td_tensor *));
    if (!model->places || !model->arguments)
        return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for the model");
    size_t count = 0;
    td_plugin_status status = place_inputs(model, &count);
    for (size_t i = 0; !status && i < count; i++) {
        const ts_parameter *parameter = &model->signature.parameters[model->places[i]];
        if (!parameter->dtype)
            return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                              "input '%s' is a %s, not a tensor or a number; serve this model "
                              "with a Python handler",
                              parameter->name, parameter->type);
        td_tensor_spec spec = yaml->count ? yaml->items[i] : torch_open_spec(NULL);
        if (!spec.name) spec.name = parameter->name;
        if (parameter->dtype != TD_ANY_TYPE) {
            spec.dtype = parameter->dtype;
            spec.rank = 0;
        }
        host->declare_input(host, &spec);
    }
    return status;
}

static size_t output_count(const ts_model *model) {
    return model->config.outputs.count ? model->config.outputs.count
                                       : model->signature.result_count;
}

/* NULL if neither the YAML nor the model gives one. */
static const char *output_name(const ts_model *model, size_t index) {
    const torch_specs *yaml = &model->config.outputs;
    if (yaml->count && yaml->items[index].name) return yaml->items[index].name;
    return index < model->signature.result_count ? model->signature.results[index] : NULL;
}

static td_plugin_status declare_outputs(ts_model *model) {
    td_plugin_host *host = model->host;
    const torch_specs *yaml = &model->config.outputs;
    if (!output_count(model))
        return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                          "the model returns a list or a dict whose contents show only when it "
                          "runs; name them in its YAML, as in `outputs: [{name: a}, {name: b}]`");
    for (size_t i = 0; i < output_count(model); i++) {
        td_tensor_spec spec = yaml->count ? yaml->items[i] : torch_open_spec(NULL);
        spec.name = output_name(model, i);
        host->declare_output(host, &spec);
    }
    return TD_PLUGIN_OK;
}

static td_plugin_status load(td_plugin_host *host, const td_plugin_load_args *args, void **state) {
    torch_file_kind kind = torch_sniff(args->model_file);
    if (kind != TORCH_FILE_SCRIPT) return torch_refuse_file(host, args->model_file, kind);
    ts_model *model = calloc(1, sizeof *model);
    if (!model) return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for the model");
    model->host = host;
    ts_options options = {.path = args->model_file, .threads = args->threads};
    td_plugin_status status = torch_config_init(&model->config, host, args->config_json);
    if (!status) status = read_options(model, &options);
    if (!status) status = ts_shim_open(host, args, &model->shim, &options.gpu_id);
    if (!status) status = model->shim->open(host, &options, &model->module, &model->signature);
    if (!status) status = declare_inputs(model);
    if (!status) status = declare_outputs(model);
    if (status)
        unload(model);
    else
        *state = model;
    return status;
}

static const ts_result *find_result(const ts_result *results, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(results[i].name, name) == 0) return &results[i];
    return NULL;
}

static td_plugin_status refuse_results(const ts_model *model, const ts_result *results,
                                       size_t count) {
    char names[1024] = "";
    for (size_t i = 0, len = 0; i < count && len < sizeof names; i++)
        len += (size_t)snprintf(names + len, sizeof names - len, "%s%s", i ? ", " : "",
                                results[i].name);
    return model->host->fail(model->host, TD_PLUGIN_FAILED,
                             "the model returned %zu tensors (%s), which are not its %zu declared "
                             "outputs; list those to send under `outputs` in its YAML",
                             count, names, output_count(model));
}

static td_plugin_status run(void *state, const td_plugin_run_args *args) {
    ts_model *model = state;
    for (size_t i = 0; i < args->input_count; i++)
        model->arguments[model->places[i]] = args->inputs[i];
    const ts_result *results;
    size_t count;
    td_plugin_status status = model->shim->run(model->module, model->arguments, &results, &count);
    if (status) return status;
    /* As with inputs: by name if all are there. Only the YAML may rename them, by place. */
    bool by_name = true;
    for (size_t i = 0; i < args->output_count; i++)
        by_name &= find_result(results, count, output_name(model, i)) != NULL;
    if (!by_name && (count == 0 || count != model->config.outputs.count))
        return refuse_results(model, results, count);
    for (size_t i = 0; i < args->output_count; i++) {
        const ts_result *result =
            by_name ? find_result(results, count, output_name(model, i)) : &results[i];
        td_tensor *output = args->outputs[i];
        output->dtype = result->tensor.dtype;
        output->rank = result->tensor.rank;
        memcpy(output->shape, result->tensor.shape, sizeof output->shape);
        output->data = result->tensor.data;
    }
    return TD_PLUGIN_OK;
}

const td_plugin torchd_plugin = {
    .size = sizeof(td_plugin),
    .abi_major = TD_PLUGIN_ABI_MAJOR,
    .platform = "pytorch_torchscript",
    .load = load,
    .run = run,
    .unload = unload,
};
