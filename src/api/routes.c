#include "api/routes.h"

#define INFERENCE TD_ROLE_INFERENCE
#define MANAGEMENT TD_ROLE_MANAGEMENT
#define METRICS TD_ROLE_METRICS
#define PROBE (TD_ROUTE_OPEN | TD_ROUTE_PROBE)

/* clang-format off */
const td_route td_routes[] = {
    {INFERENCE, NULL, "/predictions/{model}", td_route_predict, 0,
     "Predict with a model's default version"},
    {INFERENCE, NULL, "/v2/models/{model}/infer", td_route_infer, 0,
     "Infer, by the Open Inference Protocol"},
    {INFERENCE, NULL, "/predictions/{model}/{version}/{rest}", td_route_predict, 0,
     "Predict with one version"},
    {INFERENCE, NULL, "/v2/models/{model}/versions/{version}/infer", td_route_infer, 0,
     "Infer with one version"},
    {INFERENCE, NULL, "/v1/models/{model}:predict", td_route_v1_predict, 0,
     "Predict, by KServe's first protocol"},
    {INFERENCE, "POST", "/v1/chat/completions", td_route_openai, TD_ROUTE_OPENAI,
     "Chat with a language model, by the OpenAI API"},
    {INFERENCE, "POST", "/v1/completions", td_route_openai, TD_ROUTE_OPENAI,
     "Continue a text"},
    {INFERENCE, "POST", "/v1/embeddings", td_route_openai, TD_ROUTE_OPENAI,
     "Embed texts"},
    {INFERENCE, "GET", "/v1/models", td_route_openai_models, TD_ROUTE_OPENAI,
     "List the models that those routes take"},
    {INFERENCE, NULL, "/ping", td_route_ping, TD_ROUTE_OPEN,
     "TorchServe's health check"},
    {INFERENCE, NULL, "/v2/health/live", td_route_live, PROBE,
     "Whether the server runs"},
    {INFERENCE, NULL, "/v2/health/ready", td_route_ready, PROBE,
     "Whether every model can serve"},
    {INFERENCE, "GET", "/v2/models/{model}/ready", td_route_model_ready, PROBE,
     "Whether a model can serve"},
    {INFERENCE, "GET", "/v2/models/{model}/versions/{version}/ready", td_route_model_ready, PROBE,
     "Whether one version can serve"},
    {INFERENCE, "GET", "/v2", td_route_server_metadata, 0,
     "The server's name, version and extensions"},
    {INFERENCE, "GET", "/v2/models/{model}", td_route_model_metadata, 0,
     "A model's inputs and outputs"},
    {INFERENCE, "GET", "/v2/models/{model}/versions/{version}", td_route_model_metadata, 0,
     "One version's inputs and outputs"},
    {INFERENCE, NULL, "/explanations/{model}", td_route_explain, 0,
     "Explain a prediction of a model's default version"},
    {INFERENCE, NULL, "/explanations/{model}/{version}/{rest}", td_route_explain, 0,
     "Explain a prediction of one version"},
    {INFERENCE, NULL, "/v1/models/{model}:explain", td_route_v1_explain, 0,
     "Explain, by KServe's first protocol"},
    {INFERENCE, NULL, "/v2/models/{model}/explain", td_route_v2_explain, 0,
     "Explain a request of the Open Inference Protocol"},
    {INFERENCE, NULL, "/v2/models/{model}/versions/{version}/explain", td_route_v2_explain, 0,
     "Explain such a request with one version"},
    {INFERENCE, NULL, "/invocations", td_route_invocations, 0,
     "Predict with the model that model_name names, or the only start-up model"},
    {INFERENCE, NULL, "/models/{model}/invoke", td_route_legacy, 0,
     "Predict, with the query's parameters as further inputs"},

    {MANAGEMENT, "GET", "/models", td_route_list, 0,
     "List the models"},
    {MANAGEMENT, "POST", "/models", td_route_register, TD_ROUTE_MODEL_API,
     "Register a model from the store"},
    {MANAGEMENT, "GET", "/models/{model}", td_route_describe, 0,
     "Describe a model's default version"},
    {MANAGEMENT, "GET", "/models/{model}/all", td_route_describe_all, 0,
     "Describe every version"},
    {MANAGEMENT, "GET", "/models/{model}/{version}", td_route_describe, 0,
     "Describe one version"},
    {MANAGEMENT, "PUT", "/models/{model}", td_route_scale, 0,
     "Set the number of workers"},
    {MANAGEMENT, "PUT", "/models/{model}/{version}", td_route_scale, 0,
     "Set the number of one version's workers"},
    {MANAGEMENT, "PUT", "/models/{model}/{version}/set-default", td_route_set_default, 0,
     "Make a version the default"},
    {MANAGEMENT, "DELETE", "/models/{model}", td_route_unregister, TD_ROUTE_MODEL_API,
     "Unregister a model"},
    {MANAGEMENT, "DELETE", "/models/{model}/{version}", td_route_unregister, TD_ROUTE_MODEL_API,
     "Unregister one version"},
    {MANAGEMENT, "OPTIONS", "/models/{model}", td_route_model_openapi, 0,
     "A model's inference routes"},
    {MANAGEMENT, "OPTIONS", "/models/{model}/{version}", td_route_model_openapi, 0,
     "One version's inference routes"},
    {MANAGEMENT, "GET", "/v1/models/{model}", td_route_v1_status, 0,
     "Whether a model can serve"},
    {MANAGEMENT, NULL, "/token", td_route_token, TD_ROUTE_API_KEY,
     "Renew the inference or the management key"},

    /* On a shared port these would hide management's routes if they stood before them. */
    {INFERENCE, "GET", "/v1/models/{model}", td_route_model_ready, PROBE,
     "Whether a model can serve"},
    {INFERENCE, NULL, "/{model}/predict", td_route_legacy, 0,
     "Predict, with the query's parameters as further inputs"},
    {INFERENCE, NULL, "/{model}/{version}/predict", td_route_legacy, 0,
     "The same with one version"},

    {METRICS, NULL, "/metrics", td_route_metrics, PROBE,
     "Metrics, for Prometheus"},

#define SELF_DESCRIPTION(role) \
    {role, NULL, "/api-description", td_route_openapi, PROBE, "This port's routes"}, \
    {role, "OPTIONS", "/", td_route_openapi, PROBE, "This port's routes"}
    SELF_DESCRIPTION(INFERENCE),
    SELF_DESCRIPTION(MANAGEMENT),
    SELF_DESCRIPTION(METRICS),
    {0},
};
/* clang-format on */

/* A segment such as {model}:predict. */
static bool match_verb(td_str wanted, td_str segment, td_path_params *params) {
    if (!td_str_eq(td_str_cut(&wanted, ':'), TD_STR("{model}"))) return false;
    params->model = td_str_cut(&segment, ':');
    return params->model.len && td_str_eq(wanted, segment);
}

static bool match_path(td_str pattern, td_str path, td_path_params *params) {
    *params = (td_path_params){0};
    while (pattern.len) {
        td_str wanted = td_str_cut(&pattern, '/');
        if (td_str_eq(wanted, TD_STR("{rest}"))) {
            params->rest = path;
            return true;
        }
        td_str segment = td_str_cut(&path, '/');
        if (segment.len && td_str_eq(wanted, TD_STR("{model}"))) {
            params->model = segment;
        } else if (segment.len && td_str_eq(wanted, TD_STR("{version}"))) {
            params->version = segment;
        } else if (wanted.len && wanted.ptr[0] == '{') {
            if (!match_verb(wanted, segment, params)) return false;
        } else if (!td_str_eq(wanted, segment)) {
            return false;
        }
    }
    return path.len == 0;
}

static bool match_method(const char *wanted, const char *method) {
    return !wanted || strcmp(wanted, method) == 0 ||
           (strcmp(wanted, "GET") == 0 && strcmp(method, "HEAD") == 0);
}

const td_route *td_route_find(unsigned roles, const char *method, const char *path,
                              td_path_params *params, td_error *err) {
    td_str trimmed = td_str_of(path);
    while (trimmed.len && trimmed.ptr[trimmed.len - 1] == '/') trimmed.len--;
    bool path_exists = false;
    for (const td_route *route = td_routes; route->path; route++) {
        if (!(roles & 1U << route->role) || !match_path(td_str_of(route->path), trimmed, params))
            continue;
        if (match_method(route->method, method)) return route;
        path_exists = true;
    }
    if (path_exists) {
        td_fail(err, TD_NOT_ALLOWED,
                "Requested method is not allowed, please refer to API document.");
    } else {
        td_fail(err, TD_NO_ROUTE, "Requested resource is not found, please refer to API document.");
    }
    return NULL;
}
