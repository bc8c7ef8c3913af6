#include "api.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"

#define ENTRY(result, name, ...) {#name, offsetof(lcpp_api, name)},

static const struct {
    const char *symbol;
    size_t offset;
} ENTRIES[] = {LCPP_FUNCTIONS(ENTRY)};

/* Loading alone writes hundreds of lines, and warns of things that are usual. */
static void on_log(lcpp_log_level level, const char *text, void *data) {
    lcpp_api *api = data;
    int len = (int)strcspn(text, "\n");
    size_t used = strlen(api->errors);
    if (level == LCPP_LOG_ERROR)
        snprintf(api->errors + used, sizeof api->errors - used, "%s%.*s", used ? "; " : "", len,
                 text);
    if (len > 1) api->host->log(api->host, TD_PLUGIN_DEBUG, "llama.cpp: %.*s", len, text);
}

static bool has_our_layout(const lcpp_api *api) {
    lcpp_model_params m = api->llama_model_default_params();
    lcpp_context_params c = api->llama_context_default_params();
    const unsigned char model_flags[] = {0, 0, 1}, context_flags[] = {0, 1, 1, 1, 1, 0};
    return !m.devices && m.n_gpu_layers == -1 && m.split_mode == LCPP_SPLIT_LAYER &&
           m.load_mode == -1 && m.lazy_mode == 1 && m.main_gpu == 0 &&
           memcmp((char *)&m + offsetof(lcpp_model_params, vocab_only), model_flags,
                  sizeof model_flags) == 0 &&
           c.n_batch == 2048 && c.n_ubatch == 512 && c.n_seq_max == 1 && c.n_outputs_max == 0 &&
           c.n_outputs_max_per_seq == 1 && c.ctx_type == 0 && c.rope_scaling_type == -1 &&
           c.pooling_type == -1 && c.flash_attn_type == -1 && c.type_k == LCPP_F16 &&
           c.type_v == LCPP_F16 &&
           memcmp((char *)&c + offsetof(lcpp_context_params, embeddings), context_flags,
                  sizeof context_flags) == 0;
}

static td_plugin_status refuse_version(td_plugin_host *host, const char *why, const char *detail) {
    return host->fail(host, TD_PLUGIN_FAILED,
                      "this llama.cpp is of another version than torchd's (%s%s); run `pip install "
                      "%s`",
                      why, detail, LCPP_PACKAGE);
}

td_plugin_status lcpp_open(lcpp_api *api, td_plugin_host *host) {
    static const td_plugin_library LIBRARY = LCPP_LIBRARY;
    api->host = host;
    /* On a failed assertion ggml would attach gdb, whose output buries the cause. */
    setenv("GGML_NO_BACKTRACE", "1", 0);
    void *library = host->open_library(host, &LIBRARY);
    /* Not TD_PLUGIN_UNSUPPORTED: Python could do no better. */
    if (!library) return TD_PLUGIN_FAILED;
    for (size_t i = 0; i < sizeof ENTRIES / sizeof *ENTRIES; i++) {
        void *entry = dlsym(library, ENTRIES[i].symbol);
        if (!entry) return refuse_version(host, "it has no ", ENTRIES[i].symbol);
        memcpy((char *)api + ENTRIES[i].offset, &entry, sizeof entry);
    }
    if (!has_our_layout(api))
        return refuse_version(host, "its parameters differ in ", api->llama_version());
    api->llama_log_set(on_log, api);
    api->llama_backend_init();
    lcpp_instructions found = lcpp_instructions_of(api->llama_print_system_info());
    host->log(host, found.slow ? TD_PLUGIN_WARN : TD_PLUGIN_INFO, "llama.cpp %s uses %s%s",
              api->llama_version(), found.text, found.slow ? ". " LCPP_SLOW_ADVICE : "");
    return TD_PLUGIN_OK;
}

void lcpp_close(lcpp_api *api) {
    if (api->llama_log_set) api->llama_log_set(NULL, NULL);
}

td_plugin_status lcpp_fail(lcpp_api *api, const char *what) {
    bool no_memory = strstr(api->errors, "failed to allocate") || strstr(api->errors, "of memory");
    return api->host->fail(api->host, no_memory ? TD_PLUGIN_OUT_OF_MEMORY : TD_PLUGIN_FAILED,
                           "%s%s%s", what, *api->errors ? ": " : "", api->errors);
}
