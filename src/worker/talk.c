#include "worker/talk.h"

#include <inttypes.h>

#include "base/clock.h"

/* Tokenizing holds up the other sequences, so text that cannot fit by far is refused unread. */
enum { MOST_BYTES_PER_TOKEN = 16, ALWAYS_READ_BYTES = 256 << 10 };

static bool refuse_length(const td_ask *ask, size_t length, const char *unit, uint32_t context,
                          td_complaint *why) {
    bool embeds = ask->kind == TD_ASK_EMBEDDINGS;
    return td_complain(why, td_ask_subject(ask), "context_length_exceeded",
                       "%s has %zu %s, and the model's context holds %" PRIu32
                       " tokens%s. Shorten it, or raise context_size if the model allows",
                       embeds ? "An input" : "The prompt", length, unit, context,
                       embeds ? "" : ", the answer included");
}

static td_plugin_status tokenize_chat(td_ask *ask, const td_runtime *runtime, const int32_t **ids,
                                      size_t *count) {
    td_str usual = td_str_of(runtime->host.config->system_prompt);
    td_plugin_message system = {sizeof system, "system", {usual.ptr, usual.len}};
    const td_plugin_message **all =
        td_arena_alloc(&ask->arena, (ask->message_count + 1) * sizeof(td_plugin_message *));
    size_t total = 0;
    if (usual.len && strcmp(ask->messages[0].role, system.role) != 0) all[total++] = &system;
    for (size_t i = 0; i < ask->message_count; i++) all[total++] = &ask->messages[i];
    return runtime->host.language.tokenize_chat(runtime->model, all, total, ids, count);
}

/* `prompt` is NULL for the messages. */
static bool tokenize(td_ask *ask, const td_prompt *prompt, td_runtime *runtime, td_tokens *tokens,
                     td_complaint *why) {
    const td_plugin_language *model = &runtime->host.language;
    size_t bytes = prompt ? prompt->text.len : 0, count = 0;
    for (size_t i = 0; i < ask->message_count; i++) bytes += ask->messages[i].content.len;
    if (bytes > TD_MAX((size_t)model->context_tokens * MOST_BYTES_PER_TOKEN, ALWAYS_READ_BYTES))
        return refuse_length(ask, bytes, "bytes", model->context_tokens, why);
    if (!prompt && !model->tokenize_chat)
        return td_complain(why, "messages", NULL,
                           "This model has no chat template: use /v1/completions");
    const int32_t *ids = NULL;
    td_runtime_prepare_call(runtime);
    td_plugin_status status =
        prompt ? model->tokenize(runtime->model, (td_plugin_bytes){prompt->text.ptr, bytes}, &ids,
                                 &count)
               : tokenize_chat(ask, runtime, &ids, &count);
    if (status) return td_runtime_explain(runtime, status, &why->err);
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)ids[i] >= model->vocabulary_size)
            return td_fail(&why->err, TD_MODEL_FAILED,
                           "the tokenizer gave %" PRId32 ", which is not in the vocabulary",
                           ids[i]);
    td_tokens_add(tokens, ids, (uint32_t)count);
    return true;
}

static bool make_tokens(td_ask *ask, const td_prompt *prompt, td_runtime *runtime,
                        td_tokens *tokens, td_complaint *why) {
    const json_t *given = prompt ? prompt->ids : NULL;
    for (size_t i = 0; i < json_array_size(given); i++)
        td_tokens_add(tokens, &(int32_t){(int32_t)json_integer_value(json_array_get(given, i))}, 1);
    if (!given && !tokenize(ask, prompt, runtime, tokens, why)) return false;
    uint32_t context = runtime->host.language.context_tokens;
    if (tokens->count + (ask->kind != TD_ASK_EMBEDDINGS) > context)
        return refuse_length(ask, tokens->count, "tokens", context, why);
    const char *subject = td_ask_subject(ask);
    return tokens->count || td_complain(why, subject, "invalid_value", "'%s' is empty", subject);
}

static bool open_embedding(td_talk *t, td_runtime *runtime, td_complaint *why) {
    td_embedding *job = &t->embedding;
    job->count = (uint32_t)t->ask.prompt_count;
    job->inputs = td_calloc(job->count, sizeof *job->inputs);
    for (uint32_t i = 0; i < job->count; i++)
        if (!make_tokens(&t->ask, &t->ask.prompts[i], runtime, &job->inputs[i], why)) return false;
    return true;
}

static bool open_generation(td_talk *t, td_runtime *runtime, td_preset preset, td_complaint *why) {
    td_ask *ask = &t->ask;
    td_generation *g = &t->generation;
    *g = (td_generation){.ignores_end = ask->ignore_eos,
                         .sampling = ask->sampling,
                         .text = {.stops = ask->stops, .stop_count = ask->stop_count}};
    if (!make_tokens(ask, ask->prompts, runtime, &g->tokens, why)) return false;
    uint32_t context = runtime->host.language.context_tokens;
    g->max_written = context - g->tokens.count;
    if (t->plain && !t->wrapped && preset && preset != TD_PRESET_LLAMA_CPP) {
        /* As in llama2.c: the prompt is part of the story, and its start mark is not counted. */
        uint32_t most = TD_MIN(context, (uint32_t)TD_LLAMA_TOKENS);
        if (g->tokens.count > most) return refuse_length(ask, g->tokens.count, "tokens", most, why);
        g->max_written = most + 1 - g->tokens.count;
        td_buf_add_str(&g->text.ready, ask->prompts[0].text);
    }
    if (ask->max_tokens) g->max_written = (uint32_t)TD_MIN(ask->max_tokens, g->max_written);
    return true;
}

bool td_talk_open(td_talk *t, td_runtime *runtime, td_preset preset, const td_wire_request *request,
                  const td_input *parts, td_complaint *why) {
    *why = (td_complaint){0};
    if (!td_talk_read_ask(t, &runtime->host.language, preset, request, parts, why)) return false;
    t->answer = (td_answer){.ask = &t->ask,
                            .id = td_arena_copy(&t->ask.arena, request->id),
                            .model = td_str_of(runtime->host.config->model_name),
                            .created_s = td_wall_us() / TD_SECOND};
    bool ok = t->ask.kind == TD_ASK_EMBEDDINGS ? open_embedding(t, runtime, why)
                                               : open_generation(t, runtime, preset, why);
    td_ask_drop_texts(&t->ask);
    return ok;
}

void td_talk_fini(td_talk *t) {
    td_generation_fini(&t->generation);
    td_embedding_fini(&t->embedding);
    td_ask_fini(&t->ask);
}
