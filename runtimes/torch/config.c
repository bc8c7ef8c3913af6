#include "config.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const char *const DTYPE_NAMES[] = {
    [TD_BOOL] = "BOOL",     [TD_UINT8] = "UINT8", [TD_UINT16] = "UINT16", [TD_UINT32] = "UINT32",
    [TD_UINT64] = "UINT64", [TD_INT8] = "INT8",   [TD_INT16] = "INT16",   [TD_INT32] = "INT32",
    [TD_INT64] = "INT64",   [TD_FP16] = "FP16",   [TD_BF16] = "BF16",     [TD_FP32] = "FP32",
    [TD_FP64] = "FP64",     [TD_BYTES] = "BYTES",
};

const char *torch_dtype_name(td_dtype dtype) {
    return dtype == TD_ANY_TYPE ? "ANY" : DTYPE_NAMES[dtype];
}

td_tensor_spec torch_open_spec(const char *name) {
    return (td_tensor_spec){
        .size = sizeof(td_tensor_spec), .name = name, .dtype = TD_ANY_TYPE, .rank = TD_ANY_RANK};
}

static bool read_datatype(const json_t *value, td_tensor_spec *spec) {
    for (td_dtype each = TD_BOOL; json_is_string(value) && each < TD_BYTES; each++)
        if (strcasecmp(json_string_value(value), DTYPE_NAMES[each]) == 0) spec->dtype = each;
    return spec->dtype != TD_ANY_TYPE;
}

static bool read_shape(const json_t *value, td_tensor_spec *spec) {
    if (!json_is_array(value) || json_array_size(value) > TD_MAX_RANK) return false;
    spec->rank = (int32_t)json_array_size(value);
    for (int i = 0; i < spec->rank; i++) {
        const json_t *size = json_array_get(value, (size_t)i);
        if (!json_is_integer(size) || json_integer_value(size) < TD_ANY_SIZE) return false;
        spec->shape[i] = json_integer_value(size);
    }
    return true;
}

/* NULL, or what is wrong with it. */
static const char *read_entry(const json_t *entry, td_tensor_spec *spec) {
    const json_t *name = json_object_get(entry, "name"), *shape = json_object_get(entry, "shape"),
                 *datatype = json_object_get(entry, "datatype");
    *spec = torch_open_spec(json_string_value(name));
    size_t known = (size_t)(name != NULL) + (shape != NULL) + (datatype != NULL);
    if (!json_is_object(entry) || json_object_size(entry) != known)
        return "it must be a mapping with no keys but name, datatype and shape";
    if (name && !spec->name) return "its name must be a string";
    if (datatype && !read_datatype(datatype, spec))
        return "its datatype must be BOOL, INT8 to INT64, UINT8 to UINT64, FP16, BF16, FP32 or "
               "FP64";
    if (shape && !read_shape(shape, spec))
        return "its shape must be a list of at most 16 sizes, with -1 for a free one";
    return NULL;
}

static td_plugin_status read_specs(td_plugin_host *host, const json_t *document, const char *key,
                                   torch_specs *specs) {
    const json_t *list = json_object_get(document, key);
    if (!list || json_is_null(list)) return TD_PLUGIN_OK;
    if (!json_is_array(list))
        return host->fail(host, TD_PLUGIN_FAILED,
                          "`%s` in the model's YAML must be a list of entries such as "
                          "{name: x, datatype: FP32, shape: [-1, 3]}",
                          key);
    specs->items = calloc(json_array_size(list) + 1, sizeof *specs->items);
    if (!specs->items) return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for `%s`", key);
    for (; specs->count < json_array_size(list); specs->count++) {
        const char *problem =
            read_entry(json_array_get(list, specs->count), &specs->items[specs->count]);
        if (problem)
            return host->fail(host, TD_PLUGIN_FAILED, "entry %zu of `%s` in the model's YAML: %s",
                              specs->count + 1, key, problem);
    }
    return TD_PLUGIN_OK;
}

td_plugin_status torch_config_init(torch_config *config, td_plugin_host *host, const char *json) {
    *config = (torch_config){.document = json_loads(json, JSON_ALLOW_NUL, NULL)};
    td_plugin_status status = read_specs(host, config->document, "inputs", &config->inputs);
    return status ? status : read_specs(host, config->document, "outputs", &config->outputs);
}

void torch_config_fini(torch_config *config) {
    free(config->inputs.items);
    free(config->outputs.items);
    json_decref(config->document);
}
