/* The route table. Private to this folder. */
#pragma once

#include "api/api.h"

typedef struct td_exchange td_exchange;

typedef enum {
    TD_ROUTE_OPEN = 1 << 0,      /* needs no key */
    TD_ROUTE_API_KEY = 1 << 1,   /* needs the API key rather than its role's */
    TD_ROUTE_PROBE = 1 << 2,     /* answers while the server starts and stops too */
    TD_ROUTE_MODEL_API = 1 << 3, /* only with enable_model_api */
    TD_ROUTE_OPENAI = 1 << 4,    /* its errors have that API's form */
    TD_ROUTE_YIELDS = 1 << 5,    /* predict_route and health_route may take its path */
    TD_ROUTE_CONSOLE = 1 << 6,   /* the web console's: on the management port, whatever its role */
    TD_ROUTE_QUIET = 1 << 7,     /* neither logged nor counted, unless it fails */
} td_route_flag;

typedef struct {
    td_role role;
    const char *method; /* NULL for any; GET takes HEAD too */
    /* With {model}, {model}:VERB and {version} for a segment each, and {rest} for any more. */
    const char *path;
    void (*run)(td_exchange *x);
    unsigned flags;
    const char *summary;
} td_route;

typedef struct {
    td_str model, version, rest;
} td_path_params;

/* Ends in a row with no path. */
extern const td_route td_routes[];

/* Whose listener serves it. */
static inline td_role td_route_port(const td_route *route) {
    return route->flags & TD_ROUTE_CONSOLE ? TD_ROLE_MANAGEMENT : route->role;
}

/* The first row that fits, among those of `roles`. */
const td_route *td_route_find(unsigned roles, const char *method, const char *path,
                              td_path_params *params, td_error *err);

bool td_route_takes_method(const td_route *route, const char *method);
/* Without the slashes at its end. */
td_str td_path_trim(const char *path);

/* predict.c */
void td_route_predict(td_exchange *x);
void td_route_explain(td_exchange *x);
void td_route_v1_predict(td_exchange *x);
void td_route_v1_explain(td_exchange *x);
void td_route_legacy(td_exchange *x);
/* As `td_route_predict`, but the body is JSON whatever its type. */
void td_route_json(td_exchange *x);
/* openai.c */
void td_route_openai(td_exchange *x);
void td_route_openai_models(td_exchange *x);
/* Adds what that API says of a model, if it speaks it. Accepts NULL. */
void td_openai_describe(json_t *doc, const td_model *m);
json_t *td_openai_error(const td_error *err, unsigned status);
/* The event that tells a stream's reader why it is cut off. */
void td_openai_add_error_event(td_buf *event, const td_error *err);
/* invocations.c */
void td_route_invocations(td_exchange *x);
/* health.c */
void td_route_ping(td_exchange *x);
void td_route_live(td_exchange *x);
void td_route_ready(td_exchange *x);
void td_route_model_ready(td_exchange *x);
void td_route_v1_status(td_exchange *x);
void td_route_metrics(td_exchange *x);
/* describe.c */
void td_route_list(td_exchange *x);
void td_route_describe(td_exchange *x);
void td_route_describe_all(td_exchange *x);
json_t *td_describe_model(const td_model *m);
/* customized.c */
void td_answer_customized(td_exchange *x, td_model *m);
/* manage.c */
void td_route_register(td_exchange *x);
void td_route_scale(td_exchange *x);
void td_route_set_default(td_exchange *x);
void td_route_unregister(td_exchange *x);
void td_route_token(td_exchange *x);
/* openapi.c */
void td_route_openapi(td_exchange *x);
void td_route_model_openapi(td_exchange *x);
