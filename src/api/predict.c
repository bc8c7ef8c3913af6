/* From an HTTP call to a model's request, and back. */
#include "api/exchange.h"
#include "base/log.h"
#include "net/form.h"

typedef struct {
    td_request request;
    td_exchange *exchange;
    td_input body;
    unsigned stream_status; /* 0 until a stream's head is sent */
    bool sends_events;      /* those of the OpenAI API */
} prediction;

/* How the routes differ, all as in TorchServe. */
typedef struct {
    td_request_kind kind;
    td_request_purpose purpose;
    bool url_path; /* the handler gets the rest of the path */
    bool legacy;   /* it gets the query as inputs, and no `explain` header */
    bool json;     /* ours: the body is that, though `curl -d` calls it a form */
} style;

static void end_stream(prediction *p, bool complete) {
    td_exchange_record(p->exchange, complete ? p->stream_status : 500);
    td_http_stream_end(p->exchange->call, complete);
}

static bool is_openai_type(const td_exchange *x, td_str headers, const char *type) {
    td_pair header;
    while (td_str_starts_i(x->params.rest, "v1/") && td_wire_take_pair(&headers, &header))
        if (td_str_is_i(header.name, "Content-Type")) return td_str_starts_i(header.value, type);
    return false;
}

static void on_reply(td_request *request, const td_reply *reply) {
    prediction *p = TD_CONTAINER(request, prediction, request);
    if (!p->stream_status) {
        /* A stepped handler has nothing to say until its JSON is whole. Were the head sent now, a
         * later failure could have no status. */
        if (!reply->last && !reply->body.len &&
            is_openai_type(p->exchange, reply->headers, "application/json"))
            return;
        td_answer_reply(p->exchange, reply);
        if (reply->last) return;
        p->stream_status = reply->status;
        p->sends_events = is_openai_type(p->exchange, reply->headers, "text/event-stream");
    }
    bool keeps_up = td_http_stream_write(p->exchange->call, reply->body);
    if (reply->last) {
        end_stream(p, true);
    } else if (!keeps_up) {
        td_request_pause(request, true);
    }
}

static void on_failure(td_request *request, const td_error *err) {
    prediction *p = TD_CONTAINER(request, prediction, request);
    if (!p->stream_status) {
        td_answer_error(p->exchange, err);
        return;
    }
    td_log(TD_WARN, "The stream %s is cut off: %s", p->exchange->id, err->message);
    if (p->sends_events) td_openai_stream_error(p->exchange, err);
    end_stream(p, false);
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

static td_str pack_headers(td_exchange *x, style how) {
    td_pair *pairs = NULL;
    size_t count = td_http_headers(x->call, &pairs);
    size_t bytes = sizeof "explain False url_path " + x->params.rest.len;
    for (size_t i = 0; i < count; i++) bytes += pairs[i].name.len + pairs[i].value.len + 2;

    /* Sized above, so it never grows out of the arena. */
    td_buf block = {td_arena_alloc(td_http_arena(x->call), bytes), 0, bytes};
    for (size_t i = 0; i < count; i++)
        if (!is_reserved(pairs[i].name)) td_wire_put_pair(&block, pairs[i].name, pairs[i].value);
    td_str explain = how.purpose == TD_TO_EXPLAIN ? TD_STR("True") : TD_STR("False");
    if (!how.legacy) td_wire_put_pair(&block, TD_STR("explain"), explain);
    if (how.url_path) td_wire_put_pair(&block, TD_STR("url_path"), x->params.rest);
    return td_buf_str(&block);
}

/* As opposed to a handler, or a native worker that acts as one. */
static bool takes_tensors(const td_model *m) {
    return m->package.native && !m->package.preset;
}

static bool is_form(const prediction *p, const td_model *m) {
    if (p->request.kind == TD_KIND_OIP) return false;
    if (td_str_is(p->body.content_type, "multipart/form-data")) return true;
    /* This is the type that `curl -d` gives to anything. */
    if (!td_str_is(p->body.content_type, "application/x-www-form-urlencoded")) return false;
    bool detect = takes_tensors(m) || td_enabled(&m->settings, TD_S_DETECT_FORMS);
    return !detect || td_form_is_plausible(p->body.value);
}

/* Before the body's own, which so win over a parameter of the same name. */
static void add_query_inputs(td_exchange *x, td_request *r) {
    td_pair *query = NULL;
    size_t count = td_http_query(x->call, &query);
    td_input *all = td_arena_alloc(td_http_arena(x->call), (count + r->input_count) * sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i] = (td_input){query[i].name, TD_STR(""), query[i].value};
    for (size_t i = 0; i < r->input_count; i++) all[count + i] = r->inputs[i];
    r->inputs = all;
    r->input_count += (uint32_t)count;
}

static void submit(td_exchange *x, style how) {
    if (strcmp(td_http_method(x->call), "OPTIONS") == 0) {
        td_route_model_openapi(x);
        return;
    }
    td_model *m = td_exchange_model(x);
    if (!m) return;
    prediction *p = td_exchange_state(x, sizeof *p);
    p->exchange = x;
    p->body = (td_input){
        TD_STR("body"),
        how.json ? TD_STR("application/json") : td_body_type(x->call),
        td_http_body(x->call),
    };
    td_request *r = &p->request;
    r->kind = how.kind;
    r->purpose = how.purpose;
    r->id = (td_str){x->id, TD_UUID_CHARS};
    r->headers = pack_headers(x, how);
    r->input_count = 1;
    r->names_version = x->params.version.len > 0;
    r->sink = &sink;

    td_error err;
    td_input *inputs = &p->body;
    bool ok = !is_form(p, m) || td_form_read(x->call, &inputs, &r->input_count, &err);
    r->inputs = inputs;
    /* A native model would take model_name for one of its tensors. */
    if (how.legacy && !takes_tensors(m)) add_query_inputs(x, r);
    if (ok && td_http_has_room(x->api->http, 0, &err) && td_request_submit(r, m, &err)) {
        x->on_left = on_left;
        x->on_drained = on_drained;
    } else {
        td_answer_error(x, &err);
    }
}

void td_route_predict(td_exchange *x) {
    submit(x, (style){.url_path = true});
}

void td_route_json(td_exchange *x) {
    submit(x, (style){.url_path = true, .json = true});
}

void td_route_explain(td_exchange *x) {
    submit(x, (style){.purpose = TD_TO_EXPLAIN, .url_path = true});
}

void td_route_v1_predict(td_exchange *x) {
    submit(x, (style){.purpose = TD_TO_PREDICT});
}

void td_route_v1_explain(td_exchange *x) {
    submit(x, (style){.purpose = TD_TO_EXPLAIN});
}

void td_route_infer(td_exchange *x) {
    submit(x, (style){.kind = TD_KIND_OIP});
}

void td_route_v2_explain(td_exchange *x) {
    submit(x, (style){.kind = TD_KIND_OIP, .purpose = TD_TO_EXPLAIN});
}

void td_route_legacy(td_exchange *x) {
    submit(x, (style){.legacy = true});
}
