/* A route's answers, as HTTP responses. */
#include "api/console.h"
#include "api/content_coding.h"
#include "api/http_exchange.h"
#include "api/oip.h"
#include "base/log.h"

typedef struct {
    td_pair pairs[8];
    td_http_head head;
} head_storage;

static td_http_exchange *http_of(const td_exchange *x) {
    return TD_CONTAINER(x, td_http_exchange, exchange);
}

static void add_header(head_storage *h, td_str name, td_str value) {
    h->pairs[h->head.own_count++] = (td_pair){name, value};
}

static void start_head(head_storage *h, td_exchange *x, const td_reply *reply) {
    h->head = (td_http_head){.status = reply->status, .own = h->pairs, .given = reply->headers};
    add_header(h, TD_STR("x-request-id"), (td_str){x->id, TD_UUID_CHARS});
    if (td_enabled(x->api->settings, TD_S_LEGACY_CACHE_HEADERS)) {
        add_header(h, TD_STR("Pragma"), TD_STR("no-cache"));
        add_header(h, TD_STR("Cache-Control"),
                   TD_STR("no-cache; no-store, must-revalidate, private"));
        add_header(h, TD_STR("Expires"), TD_STR("Thu, 01 Jan 1970 00:00:00 UTC"));
    } else if (strcmp(x->method, "GET") == 0 || strcmp(x->method, "HEAD") == 0) {
        add_header(h, TD_STR("Cache-Control"), TD_STR("no-store"));
    }
    if (reply->status == 401) add_header(h, TD_STR("WWW-Authenticate"), TD_STR("Bearer"));
    if (reply->status == 429) add_header(h, TD_STR("Retry-After"), TD_STR("1"));
    if (x->route && x->route->flags & TD_ROUTE_CONSOLE)
        h->head.given = td_console_headers(x, reply->headers);
}

static bool is_openai_type(const td_exchange *x, td_str headers, const char *type) {
    td_pair header;
    while (td_str_starts_i(x->params.rest, "v1/") && td_wire_take_pair(&headers, &header))
        if (td_str_is_i(header.name, "Content-Type")) return td_str_starts_i(header.value, type);
    return false;
}

static void end_stream(td_http_exchange *http, bool complete) {
    unsigned status = complete ? http->stream_status : 500;
    td_exchange_record(&http->exchange, status, status);
    td_http_stream_end(http->call, complete);
}

static void send_whole(td_exchange *x, const td_reply *reply) {
    head_storage h;
    start_head(&h, x, reply);
    td_exchange_record(x, reply->status, reply->status);
    td_http_respond(http_of(x)->call, &h.head, reply->body);
}

static bool is_inference(const td_exchange *x) {
    return x->route && (x->route->run == td_route_infer || x->route->run == td_route_v2_explain);
}

/* Each piece is a whole answer with a length of its own, and a response has only one head. Triton's
 * client would take the first piece for all there is. */
static bool refuses_binary_stream(td_exchange *x, td_str headers) {
    for (td_pair header; is_inference(x) && td_wire_take_pair(&headers, &header);) {
        if (!td_str_is_i(header.name, TD_OIP_LENGTH_HEADER)) continue;
        td_exchange_abandon(x);
        td_error err;
        td_fail(&err, TD_INVALID,
                "The model answers with a stream, which HTTP cannot carry as binary data. Use "
                "gRPC's ModelStreamInfer, or ask for its outputs as JSON");
        td_answer_error(x, &err);
        return true;
    }
    return false;
}

static bool send_reply(td_exchange *x, const td_reply *reply) {
    td_http_exchange *http = http_of(x);
    if (!http->stream_status) {
        /* A stepped handler has nothing to say until its JSON is whole. Were the head sent now, a
         * later failure could have no status. */
        if (!reply->last && !reply->body.len &&
            is_openai_type(x, reply->headers, "application/json"))
            return true;
        if (reply->last) {
            if (is_inference(x))
                td_exchange_compress(x, reply, send_whole);
            else
                send_whole(x, reply);
            return true;
        }
        if (refuses_binary_stream(x, reply->headers)) return true;
        head_storage h;
        start_head(&h, x, reply);
        td_http_stream_begin(http->call, &h.head);
        http->stream_status = reply->status;
        http->sends_events = is_openai_type(x, reply->headers, "text/event-stream");
    }
    bool keeps_up = td_http_stream_write(http->call, reply->body);
    if (reply->last) end_stream(http, true);
    return keeps_up;
}

static void send_document(td_exchange *x, unsigned status, const json_t *doc) {
    td_buf text = {0};
    td_json_write(&text, doc, JSON_INDENT(2));
    td_buf_add_char(&text, '\n');
    td_answer_text(x, status, "application/json", td_buf_str(&text));
    td_buf_fini(&text);
}

static void cut_stream(td_http_exchange *http, const td_error *err) {
    td_log(TD_WARN, "The stream %s is cut off: %s", http->exchange.id, err->message);
    if (http->sends_events) {
        td_buf event = {0};
        td_openai_add_error_event(&event, err);
        td_http_stream_write(http->call, td_buf_str(&event));
        td_buf_fini(&event);
    }
    end_stream(http, false);
}

static void send_error(td_exchange *x, const td_error *err) {
    if (http_of(x)->stream_status) {
        cut_stream(http_of(x), err);
        return;
    }
    unsigned status = td_exchange_status_of(x, err);
    if (x->route && x->route->flags & TD_ROUTE_OPENAI) {
        td_answer_json(x, status, td_openai_error(err, status));
        return;
    }
    /* The Open Inference Protocol has its own form. */
    bool is_v2 = strncmp(x->path, "/v2", 3) == 0 && (x->path[3] == '/' || !x->path[3]);
    json_t *message = td_json_str(td_error_text(err));
    if (is_v2 && !td_enabled(x->api->settings, TD_S_LEGACY_V2_ERRORS)) {
        td_answer_json(x, status, json_pack("{so}", "error", message));
        return;
    }
    td_answer_json(x, status,
                   json_pack("{si ss so sO* so*}", "code", (int)status, "type", td_error_type(err),
                             "message", message, "error", is_v2 ? message : NULL, "traceback",
                             err->detail && !is_v2 ? td_json_text(err->detail) : NULL));
}

static const struct sockaddr *find_peer(const td_exchange *x) {
    return td_http_peer(http_of(x)->call);
}

const td_outlet td_http_outlet = {send_reply, send_document, send_error, find_peer};
