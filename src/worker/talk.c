#include "worker/talk.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "tensor/json_write.h"
#include "worker/instances.h"
#include "worker/wrapped.h"

/* Those of TorchServe's example handlers. A bare prompt without one gets the first, too. */
enum { LLAMA_TOKENS = 256, LLAMA_CPP_TOKENS = 32 };
/* Tokenizing holds up the other sequences, so text that cannot fit by far is refused unread. */
enum { MOST_BYTES_PER_TOKEN = 16, ALWAYS_READ_BYTES = 256 << 10 };

static td_ask_kind kind_of(const td_wire_request *request) {
    td_pair header;
    for (td_str block = request->headers; td_wire_take_pair(&block, &header);) {
        if (!td_str_is(header.name, "url_path")) continue;
        if (td_str_is(header.value, "v1/completions")) return TD_ASK_COMPLETION;
        if (td_str_is(header.value, "v1/chat/completions")) return TD_ASK_CHAT;
        if (td_str_is(header.value, "v1/embeddings")) return TD_ASK_EMBEDDINGS;
    }
    return 0;
}

static const td_input *find_body(const td_input *parts, uint32_t count) {
    static const char *const names[] = {"data", "body"};
    for (size_t n = 0; n < TD_COUNT(names); n++)
        for (uint32_t i = 0; i < count; i++)
            if (parts[i].value.len && td_str_is(parts[i].name, names[n])) return &parts[i];
    return NULL;
}

static bool read_plain(td_ask *ask, td_str text, td_preset preset, td_complaint *why) {
    ask->prompts = td_arena_alloc(&ask->arena, sizeof *ask->prompts);
    ask->prompts[ask->prompt_count++] = (td_prompt){.text = td_str_skip_bom(text)};
    ask->sampling.temperature = 0;
    ask->max_tokens = preset == TD_PRESET_LLAMA_CPP ? LLAMA_CPP_TOKENS : LLAMA_TOKENS;
    return td_str_is_utf8(text) || td_complain(why, "", NULL, "The prompt is not UTF-8 text");
}

/* Its parameters are those of the OpenAI API, with the defaults of a bare prompt. */
static bool ask_with_parameters(td_ask *ask, const td_str *texts, size_t count, td_str parameters,
                                const td_plugin_language *model, td_complaint *why) {
    for (size_t i = 0; i < count; i++)
        if (!td_str_is_utf8(texts[i]))
            return td_complain(why, "", NULL, "The prompt is not UTF-8 text");
    td_buf json = {0};
    td_buf_add_char(&json, '{');
    if (ask->kind != TD_ASK_EMBEDDINGS)
        td_buf_printf(&json, "\"temperature\":0,\"max_tokens\":%d,", LLAMA_TOKENS);
    for (td_pair member; td_json_skim_next(&parameters, &member);)
        if (!td_str_is(member.name, "binary_data_output") && !td_str_is(member.name, "timeout"))
            td_buf_printf(&json, "\"%.*s\":%.*s,", TD_STR_ARG(member.name),
                          TD_STR_ARG(member.value));
    td_buf_printf(&json, "\"%s\":[", td_ask_subject(ask));
    td_writer w = td_writer_on(&json, SIZE_MAX);
    for (size_t i = 0; i < count; i++) {
        if (i) td_buf_add_char(&json, ',');
        td_json_write_string(&w, texts[i]);
    }
    td_buf_add_str(&json, TD_STR("]}"));
    bool ok = td_ask_read(ask, td_buf_str(&json), model, why);
    td_buf_fini(&json);
    return ok;
}

static bool read_wrapped(td_talk *t, const td_plugin_language *model,
                         const td_wire_request *request, const td_input *parts, td_complaint *why) {
    td_arena scratch = {0};
    td_json_reader reader = {.parser = td_json_parser_new(), .arena = &scratch};
    td_wrapped wrapped;
    td_str text = {0};
    t->plain = t->wrapped = true;
    bool ok =
        (td_wrapped_find(&wrapped, request, parts, &reader) ||
         td_complain(why, "", NULL, "This model only %s text: send that as one input of BYTES",
                     model->embedding_size ? "embeds" : "writes")) &&
        td_wrapped_read(&wrapped, model->embedding_size ? &td_wrapped_floats : &td_wrapped_bytes,
                        &reader, &text, &t->oip, &why->err) &&
        ask_with_parameters(&t->ask, &text, 1, td_json_skim(wrapped.json, "parameters"), model,
                            why);
    if (ok) {
        td_oip_output *output = td_arena_alloc(&t->ask.arena, sizeof *output);
        *output = *t->oip.outputs;
        t->oip.outputs = output;
        if (t->oip.id.ptr) t->oip.id = td_arena_copy(&t->ask.arena, t->oip.id);
    }
    td_json_parser_free(reader.parser);
    td_arena_fini(&scratch);
    return ok;
}

static bool read_instances(td_ask *ask, td_json list, td_str body, const td_plugin_language *model,
                           td_arena *scratch, td_complaint *why) {
    size_t count = td_json_length(&list);
    if (!count || (count > 1 && ask->kind != TD_ASK_EMBEDDINGS))
        return td_complain(why, "", NULL, "\"instances\" must hold %s",
                           ask->kind == TD_ASK_EMBEDDINGS ? "at least one text" : "one prompt");
    td_str *texts = td_arena_alloc(scratch, count * sizeof *texts);
    td_json instance;
    for (size_t i = 0; td_json_take_item(&list, &instance); i++) {
        instance = td_instance_unwrap(instance);
        if (!td_json_read_bytes(&instance, scratch, &texts[i]))
            return td_complain(why, "", NULL,
                               "Instance %zu must be a text, or an object with only that; the rest "
                               "goes in \"parameters\"",
                               i);
    }
    return ask_with_parameters(ask, texts, count, td_json_skim(body, "parameters"), model, why) &&
           (!ask->stream || td_complain(why, "stream", NULL, "\"instances\" cannot be streamed"));
}

static bool read_body(td_talk *t, const td_input *body, const td_plugin_language *model,
                      td_preset preset, td_complaint *why) {
    bool is_json = td_str_is(body->content_type, "application/json");
    td_arena scratch = {0};
    td_json_reader reader = {.parser = td_json_parser_new(), .arena = &scratch};
    td_json list;
    t->instances = is_json && td_instances_find(&list, body->value, &(td_specs){0}, &reader);
    t->plain = !t->instances && (preset || !is_json);
    bool ok = t->instances ? read_instances(&t->ask, list, body->value, model, &scratch, why)
              : t->plain   ? read_plain(&t->ask, body->value, preset, why)
                           : td_ask_read(&t->ask, body->value, model, why);
    td_json_parser_free(reader.parser);
    td_arena_fini(&scratch);
    return ok;
}

static bool read_ask(td_talk *t, const td_plugin_language *model, td_preset preset,
                     const td_wire_request *request, const td_input *parts, td_complaint *why) {
    td_ask_kind named = kind_of(request);
    td_ask_kind usual = model->embedding_size ? TD_ASK_EMBEDDINGS : TD_ASK_COMPLETION;
    td_ask_init(&t->ask, named ? named : usual);
    if (request->kind == TD_KIND_OIP) return read_wrapped(t, model, request, parts, why);
    if ((t->ask.kind == TD_ASK_EMBEDDINGS) != (usual == TD_ASK_EMBEDDINGS))
        return td_complain(why, "model", NULL, "This model %s",
                           model->embedding_size
                               ? "only embeds: use /v1/embeddings"
                               : "only writes text: use /v1/completions or /v1/chat/completions");
    const td_input *body = find_body(parts, request->input_count);
    if (!body)
        return td_complain(why, "", NULL,
                           "The request has no input: send it as the body, with a Content-Type "
                           "such as text/plain, or as the form field 'data'");
    return named ? td_ask_read(&t->ask, body->value, model, why)
                 : read_body(t, body, model, preset, why);
}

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
        uint32_t most = TD_MIN(context, (uint32_t)LLAMA_TOKENS);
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
    if (!read_ask(t, &runtime->host.language, preset, request, parts, why)) return false;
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
