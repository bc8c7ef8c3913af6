#include "language.h"

#include <inttypes.h>
#include <string.h>

#include "tensors.h"

/* That of TorchServe's example, for a library that states none. */
enum { USUAL_CONTEXT_TOKENS = 256, MOST_CONTEXT_TOKENS = 1 << 16 };

static td_plugin_status tokenize(void *state, td_plugin_bytes text, const int32_t **tokens,
                                 size_t *count) {
    const aoti_language *l = state;
    *tokens = llama2c_encode(&l->vocabulary, l->model->shim.host, text, count);
    return TD_PLUGIN_OK;
}

static td_plugin_bytes piece(void *state, int32_t token) {
    return ((const aoti_language *)state)->vocabulary.tokens[token].text;
}

static int ends_text(void *state, int32_t token) {
    (void)state;
    return llama2c_ends_text(token);
}

static td_plugin_status read_sequence(const aoti_language *l, td_plugin_span *span) {
    td_plugin_host *host = l->model->shim.host;
    td_tensor input = {sizeof input, l->dtype, 2, {1, span->end}, span->tokens, NULL};
    if (l->dtype == TD_INT64) {
        int64_t *wide = host->allocate(host, span->end * sizeof *wide);
        for (uint32_t i = 0; i < span->end; i++) wide[i] = span->tokens[i];
        input.data = wide;
    }
    td_tensor logits = {0};
    td_plugin_status status = aoti_model_run(l->model, &(const td_tensor *){&input});
    if (!status) status = aoti_tensor_read(&l->model->shim, l->model->results[0], &logits);
    if (status) return status;
    size_t count = 1, width = l->vocabulary.count;
    for (int d = 0; d < logits.rank; d++) count *= (size_t)logits.shape[d];
    if (count < width) return host->fail(host, TD_PLUGIN_FAILED, "the model gave too few logits");
    /* Some give every position's, and some only the last one's. The next run frees them. */
    span->output = memcpy(host->allocate(host, width * sizeof(float)),
                          (const float *)logits.data + count - width, width * sizeof(float));
    return TD_PLUGIN_OK;
}

static td_plugin_status step(void *state, td_plugin_span *const *spans, uint32_t count) {
    td_plugin_status status = TD_PLUGIN_OK;
    for (uint32_t i = 0; !status && i < count; i++)
        if (spans[i]->wants_output) status = read_sequence(state, spans[i]);
    return status;
}

static bool takes_tokens(aoti_language *l) {
    const aoti_model *model = l->model;
    if (model->inputs.count != 1 || !model->container.output_count) return false;
    td_tensor_spec *spec = &model->inputs.items[0].spec;
    if (!spec->name) spec->name = "tokens";
    l->dtype = spec->dtype == TD_ANY_TYPE ? TD_INT64 : spec->dtype;
    return (l->dtype == TD_INT64 || l->dtype == TD_INT32) &&
           (spec->rank == TD_ANY_RANK ||
            (spec->rank == 2 && spec->shape[0] <= 1 && spec->shape[1] == TD_ANY_SIZE));
}

static td_plugin_status count_logits(aoti_language *l, uint32_t *count) {
    td_plugin_host *host = l->model->shim.host;
    td_tensor zeros = {sizeof zeros, l->dtype, 2, {1, 2}, NULL, NULL}, logits = {0};
    td_plugin_status status = aoti_model_run(l->model, &(const td_tensor *){&zeros});
    if (!status) status = aoti_tensor_describe(&l->model->shim, l->model->results[0], &logits);
    if (status) return status;
    if (logits.dtype != TD_FP32 || logits.rank < 1)
        return host->fail(host, TD_PLUGIN_FAILED,
                          "a language model's first output must be FP32 logits; return "
                          "logits.float(), and export it again");
    *count = (uint32_t)logits.shape[logits.rank - 1];
    return TD_PLUGIN_OK;
}

td_plugin_status aoti_language_declare(aoti_language *l, aoti_model *model,
                                       const td_plugin_language_options *options) {
    td_plugin_host *host = model->shim.host;
    l->model = model;
    if (!takes_tokens(l))
        return host->fail(host, TD_PLUGIN_FAILED,
                          "with a tokenizer, %s must take one input: token ids of shape [1, N], "
                          "where N is dynamic. examples/llama shows such an export",
                          model->package.path);
    int64_t most = model->inputs.items[0].most[1], context = options->context_tokens;
    if (context > most)
        return host->fail(host, TD_PLUGIN_FAILED,
                          "context_size is %" PRId64 ", and the model was compiled for %" PRId64,
                          context, most);
    if (!context) context = most <= MOST_CONTEXT_TOKENS ? most : USUAL_CONTEXT_TOKENS;
    uint32_t size = 0;
    td_plugin_status status = count_logits(l, &size);
    if (!status)
        status = llama2c_vocabulary_init(&l->vocabulary, host, options->tokenizer_file, size);
    if (status) return status;
    if (*options->chat_template || options->cache_tokens || options->gpu_layers >= 0)
        host->log(host, TD_PLUGIN_WARN,
                  "chat_template, cache_size and gpu_layers are ignored: they are for llama.cpp");
    host->declare_language(host, &(td_plugin_language){.size = sizeof(td_plugin_language),
                                                       .vocabulary_size = size,
                                                       .context_tokens = (uint32_t)context,
                                                       .prompt_chunk = options->prompt_chunk,
                                                       .tokenize = tokenize,
                                                       .piece = piece,
                                                       .ends_text = ends_text,
                                                       .step = step});
    return TD_PLUGIN_OK;
}

void aoti_language_fini(aoti_language *language) {
    llama2c_vocabulary_fini(&language->vocabulary);
}
