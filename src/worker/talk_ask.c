/* What a request asks, in whichever form it came: the OpenAI API's JSON, a bare prompt, instances,
 * or a tensor of the Open Inference Protocol. */
#include "base/json.h"
#include "tensor/json_write.h"
#include "worker/instances.h"
#include "worker/talk.h"
#include "worker/wrapped.h"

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
    ask->max_tokens = preset == TD_PRESET_LLAMA_CPP ? TD_LLAMA_CPP_TOKENS : TD_LLAMA_TOKENS;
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
        td_buf_printf(&json, "\"temperature\":0,\"max_tokens\":%d,", TD_LLAMA_TOKENS);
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

bool td_talk_read_ask(td_talk *t, const td_plugin_language *model, td_preset preset,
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
