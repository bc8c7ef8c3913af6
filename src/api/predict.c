#include "api/predict.h"

#include "api/workflows.h"
#include "base/log.h"
#include "net/form.h"

typedef struct {
    td_request request;
    td_exchange *exchange;
} prediction;

static void on_reply(td_request *request, const td_reply *reply) {
    bool last = reply->last;
    if (!td_answer_reply(TD_CONTAINER(request, prediction, request)->exchange, reply) && !last)
        td_request_pause(request, true);
}

static void on_failure(td_request *request, const td_error *err) {
    td_answer_error(TD_CONTAINER(request, prediction, request)->exchange, err);
}

static const td_sink sink = {on_reply, on_failure};

static void on_left(td_exchange *x) {
    td_request *request = &((prediction *)x->state)->request;
    if (request->paused_lane)
        td_log(TD_WARN, "The stream %s is cut off: its reader stayed over max_response_size behind",
               x->id);
    td_request_cancel(request);
}

static void on_drained(td_exchange *x) {
    td_request_pause(&((prediction *)x->state)->request, false);
}

/* Handlers steer by these, so a client's own must not reach them. */
static bool is_reserved(td_str name) {
    return td_str_is_i(name, "explain") || td_str_is_i(name, "describe") ||
           td_str_is_i(name, "url_path");
}

/* Handlers log and echo their headers. Credentials that are not ours may be meant for them. */
static bool holds_our_key(const td_exchange *x, td_pair header) {
    return td_str_is_i(header.name, "Authorization") && td_keys_include(x->api->keys, header.value);
}

static td_str pack_headers(td_exchange *x, td_predict_style how) {
    const td_pair *pairs = x->headers.items;
    size_t count = x->headers.count;
    size_t bytes = sizeof "explain False url_path " + x->params.rest.len;
    for (size_t i = 0; i < count; i++) bytes += pairs[i].name.len + pairs[i].value.len + 2;

    /* Sized above, so it never grows out of the arena. */
    td_buf block = {td_arena_alloc(x->arena, bytes), 0, bytes};
    for (size_t i = 0; i < count; i++)
        if (!is_reserved(pairs[i].name) && !holds_our_key(x, pairs[i]))
            td_wire_put_pair(&block, pairs[i].name, pairs[i].value);
    td_str explain = how.purpose == TD_TO_EXPLAIN ? TD_STR("True") : TD_STR("False");
    if (!how.legacy && !how.bare) td_wire_put_pair(&block, TD_STR("explain"), explain);
    if (how.url_path) td_wire_put_pair(&block, TD_STR("url_path"), x->params.rest);
    return td_buf_str(&block);
}

/* As opposed to a handler, or a native worker that acts as one. */
static bool takes_tensors(const td_model *m) {
    return m->package.native && !m->package.preset;
}

static bool is_form(const td_input *body, const td_model *m) {
    if (td_str_is(body->content_type, "multipart/form-data")) return true;
    /* This is the type that `curl -d` gives to anything. */
    if (!td_str_is(body->content_type, "application/x-www-form-urlencoded")) return false;
    bool detect = takes_tensors(m) || td_enabled(&m->settings, TD_S_DETECT_FORMS);
    return !detect || td_form_is_plausible(body->value);
}

/* Before the body's own, which so win over a parameter of the same name. */
static void add_query_inputs(td_exchange *x, td_request *r) {
    const td_pair *query = x->query.items;
    size_t count = x->query.count;
    td_input *all = td_arena_alloc(x->arena, (count + r->input_count) * sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i] = (td_input){query[i].name, TD_STR(""), query[i].value};
    for (size_t i = 0; i < r->input_count; i++) all[count + i] = r->inputs[i];
    r->inputs = all;
    r->input_count += (uint32_t)count;
}

static bool read_body(td_exchange *x, const td_model *m, td_predict_style how, td_request *r,
                      td_error *err) {
    td_input *inputs = td_arena_alloc(x->arena, sizeof *inputs);
    *inputs = (td_input){TD_STR("body"),
                         how.json ? TD_STR("application/json") : td_exchange_body_type(x), x->body};
    r->input_count = 1;
    bool ok = how.kind == TD_KIND_OIP || !is_form(inputs, m) ||
              td_exchange_read_form(x, &inputs, &r->input_count, err);
    r->inputs = inputs;
    return ok;
}

bool td_predict_read(td_exchange *x, const td_model *m, td_predict_style how, td_request *request,
                     td_error *err) {
    *request = (td_request){
        .kind = how.kind,
        .purpose = how.purpose,
        .id = {x->id, TD_UUID_CHARS},
        .headers = pack_headers(x, how),
        .inputs = x->inputs,
        .input_count = x->input_count,
        .timeout_us = x->timeout_us,
        .names_version = x->params.version.len > 0,
    };
    if (!x->inputs && !read_body(x, m, how, request, err)) return false;
    /* A native model would take model_name for one of its tensors. */
    if (how.legacy && !takes_tensors(m)) add_query_inputs(x, request);
    return td_budget_has_room(&x->api->budget, 0, err);
}

void td_predict_submit(td_exchange *x, td_model *m, const td_request *request) {
    prediction *p = x->state = td_arena_alloc(x->arena, sizeof *p);
    *p = (prediction){*request, x};
    p->request.sink = &sink;
    td_error err;
    if (td_request_submit(&p->request, m, &err)) {
        x->on_left = on_left;
        x->on_drained = on_drained;
    } else {
        td_answer_error(x, &err);
    }
}

void td_predict(td_exchange *x, td_predict_style how) {
    if (strcmp(x->method, "OPTIONS") == 0) {
        td_route_model_openapi(x);
        return;
    }
    td_model *m = td_exchange_model(x);
    if (!m) return;
    td_request request;
    td_error err;
    if (td_predict_read(x, m, how, &request, &err)) {
        td_predict_submit(x, m, &request);
    } else {
        td_answer_error(x, &err);
    }
}

void td_route_predict(td_exchange *x) {
    td_predict(x, (td_predict_style){.url_path = true});
}

void td_route_json(td_exchange *x) {
    td_predict(x, (td_predict_style){.url_path = true, .json = true});
}

void td_route_explain(td_exchange *x) {
    td_predict(x, (td_predict_style){.purpose = TD_TO_EXPLAIN, .url_path = true});
}

void td_route_v1_predict(td_exchange *x) {
    td_predict(x, (td_predict_style){.purpose = TD_TO_PREDICT});
}

void td_route_v1_explain(td_exchange *x) {
    td_predict(x, (td_predict_style){.purpose = TD_TO_EXPLAIN});
}

/* gRPC and the platforms come this way, and have no route of their own for a workflow. */
void td_route_legacy(td_exchange *x) {
    if (td_exchange_names_workflow(x)) {
        td_route_workflow_predict(x);
    } else {
        td_predict(x, (td_predict_style){.legacy = true});
    }
}
