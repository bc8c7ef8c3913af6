/* What the server itself reads of a request: forms, URLs, trace headers, a JSON body's routing
 * fields, and gRPC's tensors on their way in and out. */
#include "api/api.h"
#include "api/grpc_infer.h"
#include "base/json.h"
#include "base/url.h"
#include "fuzz.h"
#include "net/address.h"
#include "net/form.h"
#include "trace/context.h"

#include <oip.pb-c.h>

/* A content type and a body. */
static bool form(td_str in, td_error *err) {
    td_str type = td_str_of(fuzz_text(&in));
    CHECK(td_media_type(&fuzz_arena, type).len <= type.len);
    td_form_is_plausible(in);
    td_input *fields = NULL;
    uint32_t count = 0;
    if (!td_form_read(&fuzz_arena, type, in, &fields, &count, err)) return false;
    CHECK(count <= TD_FORM_MAX_FIELDS);
    size_t bytes = 0;
    for (td_input *field = fields; count && field < fields + count; field++) {
        fuzz_touch(field->name);
        fuzz_touch(field->content_type);
        fuzz_touch(field->value);
        bytes += field->value.len;
        for (td_input *other = fields; other < field; other++)
            CHECK(!td_str_eq(other->name, field->name));
    }
    CHECK(bytes <= in.len);
    return count > 0;
}

/* It only reads the text: nothing is resolved or opened. */
static bool url(td_str in, td_error *err) {
    const char *text = fuzz_text(&in);
    char *shown = td_hide_url_secrets(text);
    const char *query = td_is_url(shown) ? strpbrk(shown, "?#") : NULL;
    CHECK(!query || strcmp(query + 1, TD_URL_HIDDEN) == 0);
    free(shown);
    free(td_hide_secrets_of_urls(text));
    td_authority_is_loopback(fuzz_copy(td_str_of(text), 0));
    td_endpoint e;
    if (!td_endpoint_parse(&e, text, err)) return false;
    CHECK(fuzz_is_inside(e.path, td_str_of(text)) && fuzz_is_inside(e.host, td_str_of(text)));
    CHECK(e.port <= UINT16_MAX && (e.path.len || e.host.len));
    return true;
}

/* A traceparent, and then any number of tracestates. */
static bool trace(td_str in, td_error *err) {
    (void)err;
    td_trace_context context, again;
    bool ok = td_traceparent_read(fuzz_part(&in), &context);
    CHECK(ok == td_trace_context_is_set(&context));
    char text[TD_TRACEPARENT_CHARS];
    td_traceparent_write(&context, text);
    CHECK(td_traceparent_read((td_str){text, sizeof text}, &again) == ok);
    CHECK(memcmp(&context, &again, sizeof context) == 0);
    td_buf state = {0};
    while (in.len) td_tracestate_add(&state, fuzz_part(&in));
    CHECK(state.len <= TD_MAX_TRACESTATE_BYTES);
    for (size_t i = 0; i < state.len; i++) CHECK(state.ptr[i] >= ' ' && state.ptr[i] <= '~');
    td_buf_fini(&state);
    return ok;
}

/* In valid JSON, skimming must find what parsing finds. */
static bool skim(td_str in, td_error *err) {
    (void)err;
    size_t count = 0;
    td_pair member;
    json_t *whole = json_loadb(in.ptr, in.len, JSON_REJECT_DUPLICATES, NULL);
    bool is_object = json_is_object(whole);
    for (td_str rest = in; td_json_skim_next(&rest, &member); count++)
        CHECK(fuzz_is_inside(member.name, in) && fuzz_is_inside(member.value, in));
    td_str value = td_json_skim(in, "model");
    td_json_skim_is_off(value);
    json_t *text = td_json_skim_text(in, "model");
    size_t containers = td_json_skim_containers(in);
    if (is_object) {
        CHECK(count == json_object_size(whole) && containers >= 1);
        json_t *parsed = json_loadb(value.ptr, value.len, JSON_DECODE_ANY, NULL);
        CHECK(!value.len || json_equal(parsed, json_object_get(whole, "model")));
        CHECK(!text || json_equal(text, parsed));
        json_decref(parsed);
    }
    json_decref(text);
    json_decref(whole);
    return is_object;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name */
bool __wrap_td_grpc_send(td_grpc_call *call, const ProtobufCMessage *message);
bool __wrap_td_grpc_send(td_grpc_call *call, const ProtobufCMessage *message) {
    (void)call;
    CHECK(protobuf_c_message_check(message));
    size_t bytes = protobuf_c_message_get_packed_size(message);
    CHECK(protobuf_c_message_pack(message, td_arena_alloc(&fuzz_arena, bytes)) == bytes);
    return true;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Python reads two words for numbers that jansson does not. */
static json_t *load_as_python(td_str json) {
    char *text = (char *)td_arena_copy(&fuzz_arena, json).ptr;
    for (char *at = text; (at = strstr(at, "NaN"));) memset(at, '1', strlen("NaN"));
    for (char *at = text; (at = strstr(at, "Infinity"));) memset(at, '1', strlen("Infinity"));
    return json_loadb(text, json.len, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
}

/* A ModelInferRequest, which must become JSON whatever its strings hold. */
static bool infer_request(td_str in, td_error *err) {
    static td_api api;
    static const td_route route = {.path = "/v2/models/{model}/infer"};
    bool as_torchserve = fuzz_byte(&in) & 1;
    td_rpc_exchange e = {.exchange = {.api = &api, .route = &route, .arena = &e.arena}};
    size_t taken_bytes = 0;
    e.request = td_message_read(&e.arena, &inference__model_infer_request__descriptor, in,
                                &taken_bytes, err);
    bool ok =
        e.request && (as_torchserve ? td_rpc_read_torchserve_infer : td_rpc_read_infer)(&e, err);
    if (ok) {
        int64_t bytes = (int64_t)e.exchange.body.len;
        td_str_to_int(td_exchange_header(&e.exchange, TD_OIP_LENGTH_HEADER), &bytes);
        CHECK((size_t)bytes <= e.exchange.body.len);
        json_t *doc = load_as_python((td_str){e.exchange.body.ptr, (size_t)bytes});
        const Inference__ModelInferRequest *request = e.request;
        CHECK(doc && json_array_size(json_object_get(doc, "inputs")) == request->n_inputs);
        json_decref(doc);
    }
    td_buf_fini(&e.gathered);
    td_arena_fini(&e.arena);
    return ok;
}

/* A handler's answer to one: JSON, and binary data. */
static bool infer_answer(td_str in, td_error *err) {
    td_rpc_method method = {.shape = fuzz_byte(&in) & 1 ? TD_RPC_STREAMS_BOTH : TD_RPC_UNARY};
    td_rpc rpc = {.method = &method};
    td_rpc_exchange e = {.rpc = &rpc};
    td_buf body = {0}, headers = {0};
    td_buf_add_str(&body, fuzz_part(&in));
    td_buf_printf(&headers, "%s%c%zu%c", TD_OIP_LENGTH_HEADER, 0, body.len, 0);
    td_buf_add_str(&body, in);
    td_reply reply = {200, td_buf_str(&headers), fuzz_copy(td_buf_str(&body), 0), true};
    bool ok = td_rpc_write_infer(&e, &reply, err);
    td_buf_fini(&body);
    td_buf_fini(&headers);
    return ok;
}

const fuzz_parser fuzz_parsers[] = {
    {'f', form},          {'u', url},          {'t', trace}, {'j', skim},
    {'g', infer_request}, {'a', infer_answer}, {0},
};
