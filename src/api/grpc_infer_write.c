/* From a model's answer, in HTTP's form, to a ModelInferResponse. */
#include "api/grpc_contents.h"
#include "api/grpc_infer.h"

typedef Inference__ModelInferResponse infer_response;
typedef Inference__ModelInferResponse__InferOutputTensor infer_output;
#define CHOICE(name) INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_##name##_PARAM

/* Reading a megabyte of JSON takes the loop about 30 ms. */
enum { MAX_JSON_BYTES = 8 << 20 };

static Inference__InferParameter *parameter_of(td_arena *arena, const json_t *value) {
    Inference__InferParameter *p = td_message_new(arena, &inference__infer_parameter__descriptor);
    if (json_is_boolean(value)) {
        p->parameter_choice_case = CHOICE(BOOL);
        p->bool_param = json_is_true(value);
    } else if (json_is_integer(value)) {
        p->parameter_choice_case = CHOICE(INT64);
        p->int64_param = json_integer_value(value);
    } else if (json_is_real(value)) {
        p->parameter_choice_case = CHOICE(DOUBLE);
        p->double_param = json_real_value(value);
    } else if (json_is_string(value)) {
        p->parameter_choice_case = CHOICE(STRING);
        p->string_param = (char *)json_string_value(value);
    }
    return p;
}

/* `message` is a response or an output, whose maps have entries of two types with one layout. */
static void set_parameters(td_arena *arena, ProtobufCMessage *message, json_t *parameters) {
    const ProtobufCFieldDescriptor *map =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, "parameters");
    const ProtobufCMessageDescriptor *type = map->descriptor;
    char **entries = td_arena_alloc(arena, json_object_size(parameters) * sizeof *entries);
    size_t count = 0;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(parameters, key, value) {
        char *entry = entries[count++] = td_message_new(arena, type);
        *(const char **)(void *)(entry + type->fields[0].offset) = key;
        *(void **)(void *)(entry + type->fields[1].offset) = parameter_of(arena, value);
    }
    *(char ***)(void *)((char *)message + map->offset) = entries;
    *(size_t *)(void *)((char *)message + map->quantifier_offset) = count;
}

static bool fill_output(td_arena *arena, infer_response *response, size_t index, json_t *entry,
                        td_str *binary, td_error *err) {
    infer_output *output = response->outputs[index];
    json_t *parameters = json_object_get(entry, "parameters");
    const json_t *size = json_object_get(parameters, "binary_data_size");
    if (size) {
        size_t bytes = (size_t)json_integer_value(size);
        if (bytes > binary->len || response->n_raw_output_contents != index)
            return td_fail(err, TD_INVALID, "its binary data is missing");
        response->raw_output_contents[response->n_raw_output_contents++] =
            td_bytes_field((td_str){binary->ptr, bytes});
        *binary = (td_str){binary->ptr + bytes, binary->len - bytes};
        json_object_del(parameters, "binary_data_size");
    } else {
        output->contents =
            td_contents_from_json(arena, json_object_get(entry, "data"), output->datatype, err);
        if (!output->contents) return false;
    }
    set_parameters(arena, &output->base, parameters);
    return true;
}

static json_t *read_document(const td_reply *reply, td_str *binary, td_error *err) {
    int64_t length = (int64_t)reply->body.len;
    td_pair header;
    for (td_str rest = reply->headers; td_wire_take_pair(&rest, &header);)
        if (td_str_is_i(header.name, TD_RPC_LENGTH_HEADER)) td_str_to_int(header.value, &length);
    size_t bytes = TD_MIN((size_t)length, reply->body.len);
    *binary = (td_str){reply->body.ptr + bytes, reply->body.len - bytes};
    if (bytes > MAX_JSON_BYTES) {
        td_fail(err, TD_INTERNAL,
                "The answer has %zu bytes of JSON; typed contents are made of up to %d. Send raw "
                "contents, and the answer has them too",
                bytes, MAX_JSON_BYTES);
        return NULL;
    }
    json_error_t syntax;
    json_t *doc = json_loadb(reply->body.ptr, bytes, JSON_ALLOW_NUL, &syntax);
    if (json_is_array(json_object_get(doc, "outputs"))) return doc;
    td_fail(err, TD_INTERNAL,
            "The model's answer is no JSON object with \"outputs\"%s%s. Set "
            "service_envelope=kservev2, or send raw contents",
            doc ? "" : ": ", doc ? "" : syntax.text);
    json_decref(doc);
    return NULL;
}

static infer_response *make_response(td_arena *arena, json_t *doc, td_str binary, td_error *err) {
    infer_response *response =
        td_message_from_json(arena, &inference__model_infer_response__descriptor, doc);
    const json_t *outputs = json_object_get(doc, "outputs");
    if (response->n_outputs != json_array_size(outputs)) {
        td_fail(err, TD_INTERNAL, "The model's answer has an output that is no JSON object");
        return NULL;
    }
    response->raw_output_contents =
        td_arena_alloc(arena, response->n_outputs * sizeof(ProtobufCBinaryData));
    response->n_raw_output_contents = 0;
    for (size_t i = 0; i < response->n_outputs; i++) {
        if (fill_output(arena, response, i, json_array_get(outputs, i), &binary, err)) continue;
        td_fail(err, TD_INTERNAL, "The model's output '%.200s': %s", response->outputs[i]->name,
                err->message);
        return NULL;
    }
    set_parameters(arena, &response->base, json_object_get(doc, "parameters"));
    return response;
}

static void send_on_stream(td_rpc *rpc, infer_response *response, char *error) {
    Inference__ModelStreamInferResponse message = INFERENCE__MODEL_STREAM_INFER_RESPONSE__INIT;
    message.infer_response = response;
    message.error_message = error;
    td_rpc_send(rpc, &message);
}

/* How Triton's clients tell which of a request's responses is its last. */
static void mark_end(json_t *doc, bool last) {
    if (!json_is_object(json_object_get(doc, "parameters")))
        json_object_set_new(doc, "parameters", json_object());
    json_object_set_new(json_object_get(doc, "parameters"), "triton_final_response",
                        json_boolean(last));
}

bool td_rpc_write_infer(td_rpc_exchange *e, const td_reply *reply, td_error *err) {
    bool streams = e->rpc->method->shape == TD_RPC_STREAMS_BOTH;
    if (reply->status >= 400) return td_rpc_fail_as_reply(reply, err);
    if (!reply->last && !streams)
        return td_fail(err, TD_INVALID,
                       "This model answers in several parts. Call "
                       "ModelStreamInfer");
    td_str binary;
    json_t *doc = read_document(reply, &binary, err);
    if (!doc) return false;
    if (streams) mark_end(doc, reply->last);
    td_arena arena = {0};
    infer_response *response = make_response(&arena, doc, binary, err);
    if (response && streams) {
        send_on_stream(e->rpc, response, "");
    } else if (response) {
        td_rpc_send(e->rpc, response);
    }
    td_arena_fini(&arena);
    json_decref(doc);
    return response;
}

void td_rpc_write_infer_error(td_rpc_exchange *e, td_grpc_status status, const td_error *err) {
    (void)status;
    const Inference__ModelInferRequest *request = e->request;
    json_t *doc = json_pack("{so s[]}", "id", td_json_text(request->id), "outputs");
    mark_end(doc, true);
    td_error unused;
    td_str text = td_error_text(err);
    /* An empty one would mean success. */
    send_on_stream(e->rpc, make_response(&e->arena, doc, TD_STR(""), &unused),
                   text.len ? td_message_text(&e->arena, text) : "The request failed");
    json_decref(doc);
}
