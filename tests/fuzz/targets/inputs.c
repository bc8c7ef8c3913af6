/* The requests that a native worker decodes, other than tensor headers: plain JSON, rows of
 * instances, and the OpenAI API's. */
#include "language/ask.h"
#include "tensors.h"
#include "worker/instances.h"
#include "worker/job.h"

enum { MOST_PARTS = 3 };

/* A type, a form of signature, and then the names and values of parts. */
static bool prediction(td_str in, td_error *err) {
    td_dtype dtype = fuzz_dtype(&in);
    unsigned form = fuzz_byte(&in);
    td_signature signature = {0};
    td_tensor_spec spec = {.name = "x", .dtype = dtype, .rank = (int)(form / 2 % 4) - 1};
    spec.shape[0] = spec.shape[1] = TD_ANY_SIZE;
    CHECK(td_specs_add(&signature.inputs, &spec, err));
    spec.name = "y";
    CHECK(!(form & 1) || td_specs_add(&signature.inputs, &spec, err));

    td_input parts[MOST_PARTS] = {0};
    td_wire_request request = {.kind = TD_KIND_PREDICT};
    do {
        td_input *part = &parts[request.input_count++];
        part->name = fuzz_part(&in);
        part->value = fuzz_copy(fuzz_part(&in), TD_JSON_PADDING);
    } while (in.len && request.input_count < MOST_PARTS);

    td_json_reader reader = fuzz_json_reader();
    td_job job = {0};
    td_json list;
    bool ok = td_instances_find(&list, parts[0].value, &signature.inputs, &reader)
                  ? td_instances_read(&job, &list, &signature.inputs, NULL, &reader, err)
                  : td_job_decode(&job, &request, parts, &signature, &reader, err);
    for (size_t i = 0; ok && i < signature.inputs.count; i++) {
        fuzz_check_tensor(&job.inputs[i]);
        CHECK(td_spec_fits(&signature.inputs.items[i], &job.inputs[i]));
        CHECK(job.instances < 2 || (size_t)job.inputs[i].shape[0] == job.instances);
    }
    td_signature_fini(&signature);
    return ok;
}

static void check_ask(const td_ask *ask, const td_plugin_language *model) {
    CHECK(ask->kind == TD_ASK_CHAT ? ask->message_count > 0 : ask->prompt_count > 0);
    CHECK(ask->max_tokens >= 0 && ask->stop_count <= TD_MAX_STOPS);
    for (size_t i = 0; i < ask->stop_count; i++) {
        CHECK(ask->stops[i].len <= TD_MAX_STOP_BYTES);
        fuzz_touch(ask->stops[i]);
    }
    for (size_t i = 0; i < ask->message_count; i++) {
        const td_plugin_message *message = &ask->messages[i];
        CHECK(message->role &&
              td_str_is_utf8((td_str){message->content.ptr, message->content.len}));
    }
    for (const td_prompt *p = ask->prompts; p && p < ask->prompts + ask->prompt_count; p++) {
        CHECK(td_str_is_utf8(p->text));
        for (size_t i = 0; i < json_array_size(p->ids); i++) {
            json_int_t id = json_integer_value(json_array_get(p->ids, i));
            CHECK(id >= 0 && id < model->vocabulary_size);
        }
    }
}

static bool openai(td_str in, td_error *err) {
    static const td_plugin_language model = {.vocabulary_size = 100, .embedding_size = 8};
    td_ask ask;
    td_ask_init(&ask, (td_ask_kind)(1 << fuzz_byte(&in) % 3));
    td_complaint why = {0};
    bool ok = td_ask_read(&ask, in, &model, &why);
    if (ok) check_ask(&ask, &model);
    CHECK(ok || why.err.code != TD_OK);
    *err = why.err;
    td_ask_fini(&ask);
    return ok;
}

const fuzz_parser fuzz_parsers[] = {{'p', prediction}, {'o', openai}, {0}};
