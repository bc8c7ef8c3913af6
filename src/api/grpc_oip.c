/* The Open Inference Protocol's service, under both of its names. */
#include <torchserve_oip.pb-c.h>

#include "api/grpc_infer.h"

/* A probe's status only repeats what its document says. */
static bool write_probe(td_rpc_exchange *e, unsigned status, const json_t *doc, td_error *err) {
    (void)status;
    return td_rpc_write_fields(e, 200, doc, err);
}

static bool write_known_model(td_rpc_exchange *e, unsigned status, const json_t *doc,
                              td_error *err) {
    return td_rpc_write_fields(e, status == 404 ? status : 200, doc, err);
}

static bool read_statistics(td_rpc_exchange *e, td_error *err) {
    const Inference__ModelStatisticsRequest *request = e->request;
    if (*request->name) return td_rpc_read_fields(e, err);
    e->exchange.route = td_rpc_route(TD_ROLE_INFERENCE, "GET", "/v2/models/stats");
    return true;
}

/* Takes `doc`. */
static bool set_repository_body(td_rpc_exchange *e, const char *repository, json_t *doc,
                                td_error *err) {
    td_json_write(&e->gathered, doc, JSON_COMPACT);
    json_decref(doc);
    e->exchange.body = td_buf_str(&e->gathered);
    return !*repository || td_fail(err, TD_INVALID,
                                   "The only repository is the model store. Leave "
                                   "repository_name out");
}

static bool read_index(td_rpc_exchange *e, td_error *err) {
    const Inference__RepositoryIndexRequest *request = e->request;
    return set_repository_body(e, request->repository_name,
                               json_pack("{sb}", "ready", request->ready), err);
}

static json_t *repository_parameter(const Inference__ModelRepositoryParameter *p) {
    switch (p ? (int)p->parameter_choice_case : 0) {
    case INFERENCE__MODEL_REPOSITORY_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM:
        return json_boolean(p->bool_param);
    case INFERENCE__MODEL_REPOSITORY_PARAMETER__PARAMETER_CHOICE_INT64_PARAM:
        return json_integer(p->int64_param);
    case INFERENCE__MODEL_REPOSITORY_PARAMETER__PARAMETER_CHOICE_STRING_PARAM:
        return td_json_text(p->string_param);
    default:
        return json_string("(a file)"); /* which the route refuses by the parameter's name */
    }
}

static bool read_load(td_rpc_exchange *e, td_error *err) {
    const Inference__RepositoryModelLoadRequest *request = e->request;
    if (!td_rpc_name_model(e, request->model_name, "", err) ||
        !td_rpc_check_count(request->n_parameters, "parameters", err))
        return false;
    json_t *parameters = json_object();
    for (size_t i = 0; i < request->n_parameters; i++)
        json_object_set_new(parameters, request->parameters[i]->key,
                            repository_parameter(request->parameters[i]->value));
    return set_repository_body(e, request->repository_name,
                               json_pack("{so}", "parameters", parameters), err);
}

#define GETS(path) TD_RPC_UNARY, TD_ROLE_INFERENCE, "GET", path
#define INFERS TD_ROLE_INFERENCE, "POST", "/v2/models/{model}/infer"
#define MANAGES(path) TD_RPC_UNARY, TD_ROLE_MANAGEMENT, "POST", "/v2/repository" path

/* clang-format off */
#define SHARED_METHODS \
    {"ServerLive", GETS("/v2/health/live"), .write_document = write_probe}, \
    {"ServerReady", GETS("/v2/health/ready"), .write_document = write_probe}, \
    {"ServerMetadata", GETS("/v2"), .read = td_rpc_read_fields}, \
    {"ModelMetadata", GETS("/v2/models/{model}"), .read = td_rpc_read_fields}

const td_rpc_service td_rpc_oip = {
    &inference__grpcinference_service__descriptor,
    (const td_rpc_method[]){
        {"ModelInfer", TD_RPC_UNARY, INFERS, .read = td_rpc_read_infer,
         .write_reply = td_rpc_write_infer},
        {"ModelStreamInfer", TD_RPC_STREAMS_BOTH, INFERS, .read = td_rpc_read_infer,
         .write_reply = td_rpc_write_infer, .write_error = td_rpc_write_infer_error},
        SHARED_METHODS,
        {"ModelReady", GETS("/v2/models/{model}/ready"), .write_document = write_probe},
        {"ModelConfig", GETS("/v2/models/{model}/config"), .wrapper = "config"},
        {"ModelStatistics", GETS("/v2/models/{model}/stats"), .read = read_statistics},
        {"RepositoryIndex", MANAGES("/index"), .read = read_index, .wrapper = "models"},
        {"RepositoryModelLoad", MANAGES("/models/{model}/load"), .read = read_load},
        {"RepositoryModelUnload", MANAGES("/models/{model}/unload"), .read = read_load},
        {0},
    },
};

const td_rpc_service td_rpc_torchserve_oip = {
    &org__pytorch__serve__grpc__openinference__grpcinference_service__descriptor,
    (const td_rpc_method[]){
        {"ModelInfer", TD_RPC_UNARY, INFERS, .read = td_rpc_read_torchserve_infer,
         .write_reply = td_rpc_write_infer},
        SHARED_METHODS,
        {"ModelReady", GETS("/v2/models/{model}/ready"), .write_document = write_known_model},
        {0},
    },
};
/* clang-format on */
