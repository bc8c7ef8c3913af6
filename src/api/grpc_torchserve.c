/* TorchServe's two services. */
#include <torchserve_inference.pb-c.h>
#include <torchserve_management.pb-c.h>

#include "api/grpc_front.h"
#include "base/protocol.h"
#include "net/form.h"

typedef Org__Pytorch__Serve__Grpc__Inference__PredictionsRequest predictions_request;
typedef Org__Pytorch__Serve__Grpc__Inference__PredictionResponse prediction_response;
#define INIT(name) ORG__PYTORCH__SERVE__GRPC__INFERENCE__##name##__INIT

/* Each of these responses has one field, for text. */
static bool send_text(td_rpc_exchange *e, td_str text) {
    const ProtobufCMessageDescriptor *type = e->rpc->types->output;
    char *response = td_message_new(&e->arena, type);
    *(char **)(void *)(response + type->fields[0].offset) = td_message_text(&e->arena, text);
    td_rpc_send(e->rpc, response);
    return true;
}

static bool write_json(td_rpc_exchange *e, unsigned status, const json_t *doc, td_error *err) {
    (void)status, (void)err;
    td_json_write(&e->gathered, doc, JSON_INDENT(2));
    return send_text(e, td_buf_str(&e->gathered));
}

static bool write_status(td_rpc_exchange *e, unsigned status, const json_t *doc, td_error *err) {
    (void)status, (void)err;
    return send_text(e, td_str_of(td_json_get_text(doc, "status")));
}

static bool read_describe(td_rpc_exchange *e, td_error *err) {
    td_exchange *x = &e->exchange;
    if (!td_rpc_read_fields(e, err)) return false;
    if (td_str_is(x->params.version, "all")) {
        x->params.version = TD_STR("");
        x->route = td_rpc_route(TD_ROLE_MANAGEMENT, "GET", "/models/{model}/all");
    }
    return true;
}

static bool read_inputs(td_exchange *x, const predictions_request *request, td_error *err) {
    if (request->n_input > TD_FORM_MAX_FIELDS)
        return td_fail(err, TD_INVALID, "The request has %zu inputs; the limit is %d",
                       request->n_input, TD_FORM_MAX_FIELDS);
    td_input *inputs = td_arena_alloc(x->arena, request->n_input * sizeof *inputs);
    for (size_t i = 0; i < request->n_input; i++)
        inputs[i] = (td_input){td_str_of(request->input[i]->key), TD_STR(""),
                               td_bytes_view(request->input[i]->value)};
    x->inputs = inputs;
    x->input_count = (uint32_t)request->n_input;
    return true;
}

/* A call that names no sequence is one of its own. Its id is the call's state, and goes back in
 * each response. */
static void name_sequence(td_rpc_exchange *e, const char *given, bool needs_one) {
    td_exchange *x = &e->exchange;
    td_rpc *rpc = e->rpc;
    const char *header = td_text(x->api->settings, TD_S_SEQUENCE_ID_HEADER);
    if (!*given && needs_one && !td_exchange_header(x, header).len) {
        if (!rpc->state) {
            char made[sizeof TD_SEQUENCE_ID_PREFIX + TD_UUID_CHARS] = TD_SEQUENCE_ID_PREFIX;
            memcpy(made + strlen(made), x->id, TD_UUID_CHARS);
            rpc->state = td_message_text(&rpc->head->arena, td_str_of(made));
            td_rpc_set_header(e, td_text(x->api->settings, TD_S_SEQUENCE_START_HEADER),
                              TD_STR("true"));
        }
        given = rpc->state;
    }
    if (*given) td_rpc_set_header(e, header, td_str_of(given));
}

static void run_prediction(td_exchange *x) {
    td_rpc_exchange *e = TD_CONTAINER(x, td_rpc_exchange, exchange);
    td_error err;
    const td_model *m =
        td_registry_find(x->api->registry, x->params.model, x->params.version, &err);
    x->route = e->rpc->route;
    bool has_sequences = m && m->sched.policy.sequences.most_open;
    name_sequence(e, ((const predictions_request *)e->request)->sequence_id, has_sequences);
    /* Such a model takes a sequence's next request while one streams, as a way to stop that. */
    if (has_sequences && m->sched.policy.lanes == TD_LANES_STEPPING) e->next = TD_NEXT_AFTER_START;
    x->route->run(x);
}

static bool read_prediction(td_rpc_exchange *e, td_error *err) {
    const predictions_request *request = e->request;
    td_exchange *x = &e->exchange;
    /* What its name stands for is known only when it runs: at start-up it waits for that. */
    td_route *route = td_arena_alloc(x->arena, sizeof *route);
    *route = *x->route;
    route->run = run_prediction;
    x->route = route;
    e->next = TD_NEXT_AFTER_END; /* only order tells whose a response is */
    return td_rpc_name_model(e, request->model_name, request->model_version, err) &&
           read_inputs(x, request, err);
}

static bool check_status(const td_rpc_exchange *e, const td_reply *reply, td_error *err) {
    if (reply->status < 400 || td_enabled(e->exchange.api->settings, TD_S_LEGACY_GRPC_STATUSES))
        return true;
    return td_rpc_fail_as_reply(reply, err);
}

static void send_prediction(td_rpc *rpc, td_str body) {
    prediction_response response = INIT(PREDICTION_RESPONSE);
    response.prediction = td_bytes_field(body);
    if (rpc->state) response.sequence_id = rpc->state;
    td_rpc_send(rpc, &response);
}

static bool write_chunk(td_rpc_exchange *e, const td_reply *reply, td_error *err) {
    if (!check_status(e, reply, err)) return false;
    send_prediction(e->rpc, reply->body);
    return true;
}

/* A handler's chunks are joined, as a reader of the HTTP body would get them. */
static bool write_whole(td_rpc_exchange *e, const td_reply *reply, td_error *err) {
    if (reply->last && !e->gathered.len) return write_chunk(e, reply, err);
    if (!check_status(e, reply, err)) return false;
    uint64_t limit = td_number(e->exchange.api->settings, TD_S_MAX_RESPONSE_SIZE);
    if (e->gathered.len + reply->body.len > limit)
        return td_fail(err, TD_INTERNAL,
                       "The answer's chunks are over max_response_size, %" PRIu64
                       " bytes, together. Call StreamPredictions",
                       limit);
    td_buf_add_str(&e->gathered, reply->body);
    td_exchange_hold(&e->exchange, reply->body.len);
    if (reply->last) send_prediction(e->rpc, td_buf_str(&e->gathered));
    return true;
}

static void write_error(td_rpc_exchange *e, td_grpc_status code, const td_error *err) {
    Org__Pytorch__Serve__Grpc__Inference__ErrorInfo info = INIT(ERROR_INFO);
    info.reason = (char *)td_error_type(err);
    Org__Pytorch__Serve__Grpc__Inference__Status__Detail detail = INIT(STATUS__DETAIL),
                                                         *details = &detail;
    detail.type_url = "type.googleapis.com/google.rpc.ErrorInfo";
    detail.value.data = td_arena_alloc(&e->arena, protobuf_c_message_get_packed_size(&info.base));
    detail.value.len = protobuf_c_message_pack(&info.base, detail.value.data);
    Org__Pytorch__Serve__Grpc__Inference__Status status = INIT(STATUS);
    status.code = (int32_t)code;
    status.message = td_message_text(&e->arena, td_error_text(err));
    status.details = &details;
    status.n_details = 1;
    prediction_response response = INIT(PREDICTION_RESPONSE);
    response.status = &status;
    td_rpc_send(e->rpc, &response);
}

/* That route adds no `explain` or `url_path` header, as TorchServe's gRPC does not. */
#define PREDICTS TD_ROLE_INFERENCE, "POST", "/models/{model}/invoke", .read = read_prediction
#define MANAGES(method, path) TD_RPC_UNARY, TD_ROLE_MANAGEMENT, method, path

/* clang-format off */
const td_rpc_service td_rpc_inference = {
    &org__pytorch__serve__grpc__inference__inference_apis_service__descriptor,
    (const td_rpc_method[]){
        {"Predictions", TD_RPC_UNARY, PREDICTS, .write_reply = write_whole},
        {"StreamPredictions", TD_RPC_STREAMS_OUT, PREDICTS, .write_reply = write_chunk},
        {"StreamPredictions2", TD_RPC_STREAMS_BOTH, PREDICTS, .write_reply = write_chunk,
         .write_error = write_error},
        {"Ping", TD_RPC_UNARY, TD_ROLE_INFERENCE, "GET", "/ping", .write_document = write_json},
        {0},
    },
};

const td_rpc_service td_rpc_management = {
    &org__pytorch__serve__grpc__management__management_apis_service__descriptor,
    (const td_rpc_method[]){
        {"DescribeModel", MANAGES("GET", "/models/{model}"), .read = read_describe,
         .write_document = write_json},
        {"ListModels", MANAGES("GET", "/models"), .write_document = write_json},
        {"RegisterModel", MANAGES("POST", "/models"), .write_document = write_status},
        {"ScaleWorker", MANAGES("PUT", "/models/{model}"), .write_document = write_status},
        {"SetDefault", MANAGES("PUT", "/models/{model}/{version}/set-default"),
         .write_document = write_status},
        {"UnregisterModel", MANAGES("DELETE", "/models/{model}"), .write_document = write_status},
        {0},
    },
};
/* clang-format on */
