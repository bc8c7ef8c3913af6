#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "checkpoint.h"
#include "library.h"

/* Models are trained for more than most machines can hold a cache for. */
enum { USUAL_CONTEXT_TOKENS = 4096, USUAL_CACHE_TOKENS = 8192 };

static uint32_t least(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

static uint32_t most(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

static bool is_gguf(const char *path) {
    char magic[4] = "";
    FILE *file = fopen(path, "rbe");
    bool found = file && fread(magic, sizeof magic, 1, file) && memcmp(magic, "GGUF", 4) == 0;
    if (file) fclose(file);
    return found;
}

static td_plugin_status choose_device(const lcpp_api *api, const td_plugin_load_args *args,
                                      lcpp_model_params *params) {
    static void *no_devices[] = {NULL};
    td_plugin_host *host = api->host;
    int32_t layers = args->language->gpu_layers;
    bool asked = args->gpu_required || layers > 0;
    bool wanted = layers != 0 && (asked || args->gpu_id != TD_ON_CPU);
    bool can = api->llama_supports_gpu_offload();
    if (asked && layers == 0)
        return host->fail(host, TD_PLUGIN_FAILED, "a GPU was asked for, but gpu_layers is 0");
    if (wanted && !can) {
        static const char why[] =
            "this llama.cpp finds no GPU; for CUDA, run `CMAKE_ARGS="
            "-DGGML_CUDA=on pip install --force-reinstall --no-cache-dir " LCPP_PACKAGE "`";
        if (asked) return host->fail(host, TD_PLUGIN_FAILED, "a GPU was asked for, but %s", why);
        host->log(host, TD_PLUGIN_WARN, "running on the CPU: %s", why);
    }
    params->n_gpu_layers = wanted && can ? layers : 0;
    if (!params->n_gpu_layers) {
        params->devices = no_devices;
    } else if (args->gpu_id != TD_ON_CPU) {
        params->split_mode = LCPP_SPLIT_NONE;
        params->main_gpu = args->gpu_id;
        host->log(host, TD_PLUGIN_INFO, "running on GPU %d", args->gpu_id);
    }
    return TD_PLUGIN_OK;
}

static td_plugin_status load_weights(lcpp_model *m, const td_plugin_load_args *args) {
    lcpp_api *api = &m->api;
    lcpp_model_params params = api->llama_model_default_params();
    const char *path = args->model_file, *tokenizer = args->language->tokenizer_file;
    char converted[32];
    int fd = -1;
    td_plugin_status status = choose_device(api, args, &params);
    m->from_checkpoint = !is_gguf(path);
    if (!status && m->from_checkpoint) {
        status = lcpp_convert_checkpoint(api, path, tokenizer, &fd);
        snprintf(converted, sizeof converted, "/proc/self/fd/%d", fd);
        path = converted;
    } else if (*tokenizer) {
        api->host->log(api->host, TD_PLUGIN_WARN, "tokenizer_file is ignored: GGUF has its own");
    }
    if (!status) m->model = api->llama_model_load_from_file(path, params);
    if (fd >= 0) close(fd);
    if (!status && !m->model)
        return lcpp_fail(api, "llama.cpp cannot load the model; it may be cut short, or of an "
                              "architecture that this release lacks");
    return status;
}

typedef struct {
    char text[64];
} fact;

/* "" if the file does not say. */
static fact architecture_says(const lcpp_model *m, const char *what) {
    fact architecture = {""}, found = {""};
    m->api.llama_model_meta_val_str(m->model, "general.architecture", architecture.text,
                                    sizeof architecture.text);
    char key[128];
    snprintf(key, sizeof key, "%s.%s", architecture.text, what);
    m->api.llama_model_meta_val_str(m->model, key, found.text, sizeof found.text);
    return found;
}

static td_plugin_status choose_sizes(lcpp_model *m, const td_plugin_language_options *options) {
    td_plugin_host *host = m->api.host;
    td_plugin_language *l = &m->language;
    uint32_t trained = (uint32_t)m->api.llama_model_n_ctx_train(m->model);
    uint32_t usual = least(trained, USUAL_CONTEXT_TOKENS), cache = options->cache_tokens;
    l->context_tokens =
        options->context_tokens ? options->context_tokens : least(usual, cache ? cache : usual);
    /* Models that learnt their positions would read past that table's end. */
    if (l->context_tokens > trained)
        return host->fail(host, TD_PLUGIN_FAILED,
                          "context_size is %u, and the model was trained for %u tokens",
                          l->context_tokens, trained);
    if (cache && cache < l->context_tokens)
        return host->fail(host, TD_PLUGIN_FAILED,
                          "cache_size is %u, and must hold one context of %u tokens", cache,
                          l->context_tokens);
    l->cache_tokens = cache ? cache
                            : most(l->context_tokens,
                                   least(options->slots * l->context_tokens, USUAL_CACHE_TOKENS));
    l->prompt_chunk = least(options->prompt_chunk, l->context_tokens);
    l->vocabulary_size = (uint32_t)m->api.llama_vocab_n_tokens(m->vocabulary);
    return TD_PLUGIN_OK;
}

static td_plugin_status make_context(lcpp_model *m, const td_plugin_load_args *args) {
    lcpp_api *api = &m->api;
    td_plugin_language *l = &m->language;
    long pooling = strtol(architecture_says(m, "pooling_type").text, NULL, 10);
    if (pooling == LCPP_POOLING_RANK || api->llama_model_has_encoder(m->model) ||
        api->llama_model_is_diffusion(m->model))
        return api->host->fail(api->host, TD_PLUGIN_FAILED,
                               "rerankers, diffusion models and T5's kind are not supported; "
                               "serve this one as ONNX or with a Python handler");
    lcpp_context_params params = api->llama_context_default_params();
    params.n_seq_max = args->language->slots;
    params.n_threads = params.n_threads_batch = (int32_t)args->threads;
    /* One pool for all slots: they share prefixes at no cost, and take only what they use. */
    params.kv_unified = true;
    if (pooling > 0 || strcmp(architecture_says(m, "attention.causal").text, "false") == 0) {
        l->embedding_size = (uint32_t)api->llama_model_n_embd_out(m->model);
        params.embeddings = true;
        params.pooling_type = pooling > 0 ? (int32_t)pooling : LCPP_POOLING_MEAN;
        params.n_batch = most(l->context_tokens, params.n_seq_max);
        params.n_ctx = params.n_ubatch = params.n_batch;
    } else {
        params.n_batch = params.n_ubatch = l->prompt_chunk + params.n_seq_max;
        params.n_ctx = most(l->cache_tokens, params.n_batch);
        params.n_outputs_max = params.n_seq_max;
    }
    m->context = api->llama_init_from_model(m->model, params);
    if (!m->context) return lcpp_fail(api, "cannot make the model's cache; try a lower cache_size");
    m->memory = api->llama_get_memory(m->context);
    m->batch = api->llama_batch_ext_init(m->context);
    return TD_PLUGIN_OK;
}

td_plugin_status lcpp_model_open(lcpp_model *m, td_plugin_host *host,
                                 const td_plugin_load_args *args) {
    td_plugin_status status = lcpp_open(&m->api, host);
    if (!status) status = load_weights(m, args);
    if (!status) m->vocabulary = m->api.llama_model_get_vocab(m->model);
    if (!status && m->api.llama_vocab_type(m->vocabulary) == LCPP_VOCAB_NONE)
        status =
            host->fail(host, TD_PLUGIN_FAILED,
                       "%s has no tokenizer; serve a language model's file, converted with its own",
                       args->model_file);
    if (!status) status = choose_sizes(m, args->language);
    return status ? status : make_context(m, args);
}

void lcpp_model_close(lcpp_model *m) {
    if (m->batch) m->api.llama_batch_ext_free(m->batch);
    if (m->context) m->api.llama_free(m->context);
    if (m->model) m->api.llama_model_free(m->model);
    lcpp_close(&m->api);
    free(m->chat_template);
}
