/* Runs GGUF models and llama2.c's checkpoints through llama.cpp. */
#include <stdlib.h>

#include "../llama2c/vocabulary.h"
#include "prompt.h"
#include "template.h"

static void unload(void *model) {
    lcpp_model_close(model);
    free(model);
}

static td_plugin_bytes piece(void *model, int32_t token) {
    lcpp_model *m = model;
    int32_t len =
        m->api.llama_token_to_piece(m->vocabulary, token, m->piece, sizeof m->piece, 0, false);
    return (td_plugin_bytes){m->piece, len > 0 ? (size_t)len : 0};
}

static int ends_text(void *model, int32_t token) {
    const lcpp_model *m = model;
    return m->from_checkpoint ? llama2c_ends_text(token)
                              : m->api.llama_vocab_is_eog(m->vocabulary, token);
}

static bool add_span(const lcpp_model *m, const td_plugin_span *span) {
    const lcpp_api *api = &m->api;
    for (uint32_t at = span->start; at < span->end; at++) {
        int32_t index =
            api->llama_batch_ext_add_token(m->batch, (int32_t)span->slot, span->tokens[at]);
        /* Pooling reads every token's output. */
        bool output = m->language.embedding_size || (span->wants_output && at + 1 == span->end);
        if (index < 0 || !api->llama_batch_ext_set_pos(m->batch, index, &(int32_t){(int32_t)at}) ||
            !api->llama_batch_ext_set_output_logits(m->batch, index, output))
            return false;
    }
    return true;
}

static td_plugin_status step(void *model, td_plugin_span *const *spans, uint32_t count) {
    lcpp_model *m = model;
    lcpp_api *api = &m->api;
    bool embeds = m->language.embedding_size, ok = true;
    api->errors[0] = '\0';
    api->llama_batch_ext_clear(m->batch);
    if (embeds && m->memory) api->llama_memory_clear(m->memory, false);
    for (uint32_t i = 0; ok && i < count; i++) ok = add_span(m, spans[i]);
    if (!ok || api->llama_process(m->context, m->memory ? LCPP_PROCESS_DECODE : LCPP_PROCESS_ENCODE,
                                  m->batch) != 0)
        return lcpp_fail(api, "llama.cpp could not run the model");
    int32_t last = -1;
    for (uint32_t i = 0; i < count; i++) {
        td_plugin_span *span = spans[i];
        last += (int32_t)(span->end - span->start);
        if (!span->wants_output) continue;
        span->output = embeds ? api->llama_get_embeddings_seq(m->context, (int32_t)span->slot)
                              : api->llama_get_logits_ith(m->context, last);
    }
    return TD_PLUGIN_OK;
}

/* llama.cpp writes over the tokens that a sliding window has left, and does not tell. */
static bool slides(const lcpp_model *m) {
    int32_t window = m->api.llama_model_n_swa(m->model);
    return window > 0 && (uint32_t)window <= m->language.context_tokens;
}

/* Whether the slot still has all that the token after its first `count` attends to. */
static bool holds_window(const lcpp_model *m, uint32_t slot, uint32_t count) {
    int32_t first = m->api.llama_memory_seq_pos_min(m->memory, (int32_t)slot);
    return first == 0 ||
           (first > 0 && first + m->api.llama_model_n_swa(m->model) <= (int32_t)count);
}

static uint32_t keep(void *model, uint32_t slot, uint32_t count) {
    const lcpp_model *m = model;
    if (m->api.llama_memory_seq_rm(m->memory, (int32_t)slot, (int32_t)count, -1) &&
        (!slides(m) || holds_window(m, slot, count)))
        return count;
    m->api.llama_memory_seq_rm(m->memory, (int32_t)slot, -1, -1);
    return 0;
}

static void share(void *model, uint32_t from, uint32_t to, uint32_t count) {
    const lcpp_model *m = model;
    m->api.llama_memory_seq_cp(m->memory, (int32_t)from, (int32_t)to, 0, (int32_t)count);
}

static void declare(lcpp_model *m, td_plugin_host *host) {
    const lcpp_api *api = &m->api;
    td_plugin_language *l = &m->language;
    l->size = sizeof *l;
    l->tokenize = lcpp_tokenize;
    l->step = step;
    char about[128] = "";
    api->llama_model_desc(m->model, about, sizeof about);
    host->log(host, TD_PLUGIN_INFO, "%s, with a context of %u of its %d tokens", about,
              l->context_tokens, api->llama_model_n_ctx_train(m->model));
    if (!l->embedding_size) {
        l->tokenize_chat = lcpp_tokenize_chat;
        l->piece = piece;
        l->ends_text = ends_text;
        l->keep = keep;
        /* A recurrent state stands for its whole sequence, and has no prefix to give. A sliding
         * window may have lost it. */
        if (!api->llama_model_is_recurrent(m->model) && !api->llama_model_is_hybrid(m->model) &&
            !slides(m))
            l->share = share;
    }
    host->declare_language(host, l);
}

static td_plugin_status load(td_plugin_host *host, const td_plugin_load_args *args, void **model) {
    lcpp_model *m = calloc(1, sizeof *m);
    if (!m) return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for the model");
    const td_plugin_language_options *options = args->language;
    td_plugin_status status = lcpp_model_open(m, host, args);
    if (!status && !m->language.embedding_size)
        status = lcpp_choose_template(m, options->chat_template);
    if (status) {
        unload(m);
        return status;
    }
    if (m->language.embedding_size && (*options->chat_template || options->cache_tokens))
        host->log(host, TD_PLUGIN_WARN, "chat_template and cache_size are ignored: it only embeds");
    if (m->chat_template) lcpp_learn_control_tokens(m);
    declare(m, host);
    *model = m;
    return TD_PLUGIN_OK;
}

const td_plugin torchd_plugin = {
    .size = sizeof(td_plugin),
    .abi_major = TD_PLUGIN_ABI_MAJOR,
    .platform = "llama_cpp",
    .load = load,
    .unload = unload,
};
