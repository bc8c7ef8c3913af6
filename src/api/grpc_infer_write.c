/* From a model's answer, in HTTP's form, to a ModelInferResponse. */
#include "api/grpc_contents.h"
#include "api/grpc_infer.h"

typedef Inference__ModelInferResponse infer_response;
typedef Inference__ModelInferResponse__InferOutputTensor infer_output;

/* Reading a megabyte of JSON takes the loop about 30 ms, and jansson makes over 200 bytes of a
 * "{}". */
enum { MAX_JSON_BYTES = 8 << 20, MAX_JSON_CONTAINERS = 1 << 18 };

/* In place: each value becomes the object that an InferParameter is in JSON. */
static void type_parameters(const json_t *owner) {
    json_t *parameters = json_object_get(owner, "parameters");
    for (void *at = json_object_iter(parameters); at; at = json_object_iter_next(parameters, at)) {
        json_t *value = json_object_iter_value(at);
        const char *field = json_is_boolean(value)   ? "bool_param"
                            : json_is_integer(value) ? "int64_param"
                            : json_is_real(value)    ? "double_param"
                                                     : "string_param";
        json_object_iter_set_new(parameters, at, json_pack("{sO}", field, value));
    }
}

static bool add_output(td_arena *arena, infer_response *response, json_t *entry, td_str *binary,
                       td_error *err) {
    json_t *parameters = json_object_get(entry, "parameters");
    const json_t *size = json_object_get(parameters, "binary_data_size");
    bool is_binary = size != NULL;
    size_t bytes = (size_t)json_integer_value(size), index = response->n_outputs++;
    json_object_del(parameters, "binary_data_size");
    json_object_del(entry, "contents");
    type_parameters(entry);
    infer_output *output = response->outputs[index] = td_message_from_json(
        arena, &inference__model_infer_response__infer_output_tensor__descriptor, entry);
    if (response->n_raw_output_contents != (is_binary ? index : 0))
        return td_fail(err, TD_INVALID, "only some of the outputs are binary");
    if (!is_binary) {
        output->contents =
            td_contents_from_json(arena, json_object_get(entry, "data"), output->datatype, err);
        return output->contents;
    }
    if (bytes > binary->len) return td_fail(err, TD_INVALID, "its binary data is missing");
    response->raw_output_contents[response->n_raw_output_contents++] =
        td_bytes_field((td_str){binary->ptr, bytes});
    *binary = (td_str){binary->ptr + bytes, binary->len - bytes};
    return true;
}

static json_t *read_document(const td_reply *reply, td_str *binary, td_error *err) {
    int64_t length = (int64_t)reply->body.len;
    td_pair header;
    for (td_str rest = reply->headers; td_wire_take_pair(&rest, &header);)
        if (td_str_is_i(header.name, TD_OIP_LENGTH_HEADER)) td_str_to_int(header.value, &length);
    size_t bytes = TD_MIN((size_t)length, reply->body.len);
    *binary = (td_str){reply->body.ptr + bytes, reply->body.len - bytes};
    if (bytes > MAX_JSON_BYTES) {
        td_fail(err, TD_INTERNAL,
                "The answer has %zu bytes of JSON; typed contents are made of up to %d. Send raw "
                "contents, and the answer has them too",
                bytes, MAX_JSON_BYTES);
        return NULL;
    }
    if (td_json_skim_containers((td_str){reply->body.ptr, bytes}) > MAX_JSON_CONTAINERS) {
        td_fail(err, TD_INTERNAL,
                "The answer has over %d objects and lists, the most that typed contents are made "
                "of. Have the model give flat data, or send raw contents",
                MAX_JSON_CONTAINERS);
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

/* Changes `doc`, and borrows from it. */
static infer_response *make_response(td_arena *arena, json_t *doc, td_str binary, td_error *err) {
    const json_t *outputs = json_object_get(doc, "outputs");
    type_parameters(doc);
    json_t *head = json_copy(doc);
    json_object_del(head, "outputs");
    infer_response *response =
        td_message_from_json(arena, &inference__model_infer_response__descriptor, head);
    json_decref(head);
    size_t count = json_array_size(outputs);
    response->outputs = td_arena_alloc(arena, count * sizeof(void *));
    response->raw_output_contents = td_arena_alloc(arena, count * sizeof(ProtobufCBinaryData));
    for (size_t i = 0; i < count; i++) {
        if (add_output(arena, response, json_array_get(outputs, i), &binary, err)) continue;
        td_fail(err, TD_INTERNAL, "The model's output '%.200s': %s", response->outputs[i]->name,
                err->message);
        return NULL;
    }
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
