/* The LOAD document, which docs/wire.md describes. */
#pragma once

#include <jansson.h>
#include <torchd/plugin.h>

#include "base/error.h"
#include "base/str.h"

/* No string is NULL. All zeros may be given to `_fini`. */
typedef struct {
    json_t *document; /* owns what the rest points to */
    const char *model_name, *model_version, *model_dir, *model_file, *plugin, *python;
    const json_t *environments, *settings;
    char *model_config; /* as JSON */
    uint32_t threads;
    size_t batch_size, max_response_bytes;
    td_plugin_level log_level;
    int gpu_id; /* or TD_ON_CPU */
    bool gpu_required;
} td_worker_config;

bool td_worker_config_init(td_worker_config *config, td_str payload, td_error *err);
void td_worker_config_fini(td_worker_config *config);
