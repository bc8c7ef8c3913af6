/* Describe with customized=true: the handler adds its own part, through the model's queue. */
#include "api/server_span.h"

/* It is parsed on the loop, into up to 70 times its size. */
enum { MAX_METADATA_BYTES = 1 << 20 };

typedef struct {
    td_request request;
    td_exchange *exchange;
    const td_model *model; /* it outlives the requests that it has taken */
} inquiry;

static void on_reply(td_request *request, const td_reply *reply) {
    if (!reply->last) return; /* a handler that streams whatever it is asked */
    const inquiry *q = TD_CONTAINER(request, inquiry, request);
    if (reply->body.len > MAX_METADATA_BYTES) {
        td_error err;
        td_fail(&err, TD_INTERNAL,
                "The handler describes itself in %zu bytes, and the limit is %d. Return less from "
                "describe_handle",
                reply->body.len, MAX_METADATA_BYTES);
        td_answer_error(q->exchange, &err);
        return;
    }
    json_t *own = json_loadb(reply->body.ptr, reply->body.len, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(own)) {
        json_decref(own);
        own = json_object();
    }
    json_t *doc = td_describe_model(q->model);
    json_object_set_new(doc, "customizedMetadata", own);
    td_answer_json(q->exchange, 200, json_pack("[o]", doc));
}

static void on_failure(td_request *request, const td_error *err) {
    td_answer_error(TD_CONTAINER(request, inquiry, request)->exchange, err);
}

static const td_sink sink = {on_reply, on_failure};

static void on_left(td_exchange *x) {
    td_request_cancel(&((inquiry *)x->state)->request);
}

void td_answer_customized(td_exchange *x, td_model *m) {
    inquiry *q = td_exchange_state(x, sizeof *q);
    q->exchange = x;
    q->model = m;
    q->request = (td_request){
        .purpose = TD_TO_DESCRIBE,
        .id = {x->id, TD_UUID_CHARS},
        .headers = td_server_span_claim(x, TD_STR("describe\0True\0")),
        .names_version = x->params.version.len > 0,
        .sink = &sink,
    };
    td_error err;
    if (td_request_submit(&q->request, m, &err)) {
        x->on_left = on_left;
        return;
    }
    if (err.code == TD_UNAVAILABLE && td_model_state_of(m) == TD_STATE_STOPPED)
        td_fail(&err, TD_UNAVAILABLE,
                "Model \"%s\" has no worker to serve describe request. Please use scale workers "
                "API to add workers.",
                m->package.name);
    td_answer_error(x, &err);
}
