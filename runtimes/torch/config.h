/* The model's YAML, with its `inputs` and `outputs` read into specs. */
#pragma once

#include <jansson.h>
#include <torchd/plugin.h>

/* What an entry leaves out is NULL, TD_ANY_TYPE or TD_ANY_RANK. */
typedef struct {
    td_tensor_spec *items;
    size_t count;
} torch_specs;

/* All zeros may be given to `_fini`, and so may one that failed. */
typedef struct {
    json_t *document; /* owns the names */
    torch_specs inputs, outputs;
} torch_config;

td_plugin_status torch_config_init(torch_config *config, td_plugin_host *host, const char *json);
void torch_config_fini(torch_config *config);

/* A spec that says nothing but its name. */
td_tensor_spec torch_open_spec(const char *name);
const char *torch_dtype_name(td_dtype dtype);
