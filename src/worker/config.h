/* The LOAD document, which docs/wire.md describes. */
#pragma once

#include <jansson.h>
#include <torchd/plugin.h>

#include "base/buf.h"
#include "base/error.h"

enum { TD_MAX_SLOTS = 256, TD_MAX_CONTEXT_TOKENS = 1 << 22, TD_MAX_CACHE_TOKENS = 1 << 24 };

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
    td_plugin_language_options language;
    const char *system_prompt;
    td_buf template_text;
} td_worker_config;

bool td_worker_config_init(td_worker_config *config, td_str payload, td_error *err);
void td_worker_config_fini(td_worker_config *config);
