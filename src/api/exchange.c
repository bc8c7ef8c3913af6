#include "api/exchange.h"

#include "api/access_log.h"

/* A status of 0 means that a setting, or the handler, chooses it. */
static const struct {
    unsigned status;
    const char *type; /* TorchServe's name for it */
    td_setting setting;
} errors[TD_CODE_COUNT] = {
    [TD_INVALID] = {400, "BadRequestException", 0},
    [TD_INVALID_MODEL] = {400, "InvalidModelException", 0},
    [TD_DOWNLOAD_FAILED] = {400, "DownloadArchiveException", 0},
    [TD_INSTALL_FAILED] = {400, "ModelException", 0},
    [TD_UNAUTHORIZED] = {0, "InvalidKeyException", TD_S_BAD_KEY_STATUS},
    [TD_FORBIDDEN] = {403, "ForbiddenException", 0},
    [TD_DEFAULT_VERSION] = {403, "InvalidModelVersionException", 0},
    [TD_NO_ROUTE] = {404, "ResourceNotFoundException", 0},
    [TD_NO_MODEL] = {404, "ModelNotFoundException", 0},
    [TD_NO_VERSION] = {404, "ModelVersionNotFoundException", 0},
    [TD_NOT_ALLOWED] = {405, "MethodNotAllowedException", 0},
    [TD_CONFLICT] = {409, "ConflictStatusException", 0},
    [TD_TOO_LARGE] = {413, "RequestTooLargeException", 0},
    [TD_HEAD_TOO_LARGE] = {431, "RequestTooLargeException", 0},
    [TD_QUEUE_FULL] = {0, "ServiceUnavailableException", TD_S_QUEUE_FULL_STATUS},
    [TD_UNAVAILABLE] = {503, "ServiceUnavailableException", 0},
    [TD_WITHDRAWN] = {503, "ServiceUnavailableException", 0},
    [TD_EXPIRED] = {504, "RequestTimeoutException", 0},
    [TD_MODEL_FAILED] = {0, "InternalServerException", TD_S_HANDLER_ERROR_STATUS},
    [TD_REFUSED] = {0, "InternalServerException", 0},
    [TD_OUT_OF_MEMORY] = {507, "InternalServerException", 0},
    [TD_INTERNAL] = {500, "InternalServerException", 0},
};

void *td_exchange_state(td_exchange *x, size_t bytes) {
    x->state = memset(td_arena_alloc(td_http_arena(x->call), bytes), 0, bytes);
    return x->state;
}

const char *td_exchange_param(td_exchange *x, const char *name) {
    td_pair *pairs = NULL;
    for (size_t i = td_http_query(x->call, &pairs); i-- > 0;)
        if (td_str_is(pairs[i].name, name)) return pairs[i].value.ptr;
    return NULL;
}

td_model *td_exchange_model(td_exchange *x) {
    td_error err;
    td_model *m = td_registry_find(x->api->registry, x->params.model, x->params.version, &err);
    if (m) return m;
    /* Tracebacks are for the operator. */
    if (x->route->role != TD_ROLE_MANAGEMENT) err.detail = NULL;
    td_answer_error(x, &err);
    return NULL;
}

void td_exchange_record(td_exchange *x, unsigned status) {
    td_series_record(x->api->by_status[status / 100 == 2 ? 0 : status / 100 == 4 ? 1 : 2], 1);
    if (x->started_us) td_access_log(x, status);
    if (status >= 500) td_access_log_failure(x, status);
}

typedef struct {
    td_pair pairs[8];
    td_http_head head;
} head_storage;

static void add_header(head_storage *h, td_str name, td_str value) {
    h->pairs[h->head.own_count++] = (td_pair){name, value};
}

static void start_head(head_storage *h, td_exchange *x, unsigned status) {
    h->head = (td_http_head){.status = status, .own = h->pairs};
    add_header(h, TD_STR("x-request-id"), (td_str){x->id, TD_UUID_CHARS});
    const char *method = td_http_method(x->call);
    if (td_enabled(x->api->settings, TD_S_LEGACY_CACHE_HEADERS)) {
        add_header(h, TD_STR("Pragma"), TD_STR("no-cache"));
        add_header(h, TD_STR("Cache-Control"),
                   TD_STR("no-cache; no-store, must-revalidate, private"));
        add_header(h, TD_STR("Expires"), TD_STR("Thu, 01 Jan 1970 00:00:00 UTC"));
    } else if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0) {
        add_header(h, TD_STR("Cache-Control"), TD_STR("no-store"));
    }
    if (status == 401) add_header(h, TD_STR("WWW-Authenticate"), TD_STR("Bearer"));
    if (status == 429) add_header(h, TD_STR("Retry-After"), TD_STR("1"));
}

void td_answer_text(td_exchange *x, unsigned status, const char *content_type, td_str body) {
    head_storage h;
    start_head(&h, x, status);
    add_header(&h, TD_STR("content-type"), td_str_of(content_type));
    td_exchange_record(x, status);
    td_http_respond(x->call, &h.head, body);
}

void td_answer_reply(td_exchange *x, const td_reply *reply) {
    head_storage h;
    start_head(&h, x, reply->status);
    h.head.given = reply->headers;
    if (!reply->last) {
        td_http_stream_begin(x->call, &h.head);
        return;
    }
    td_exchange_record(x, reply->status);
    td_http_respond(x->call, &h.head, reply->body);
}

void td_answer_json(td_exchange *x, unsigned status, json_t *doc) {
    td_buf text = {0};
    td_json_write(&text, doc, JSON_INDENT(2));
    td_buf_add_char(&text, '\n');
    td_answer_text(x, status, "application/json", td_buf_str(&text));
    td_buf_fini(&text);
    json_decref(doc);
}

void td_answer_status(td_exchange *x, unsigned status, const char *format, ...) {
    td_buf text = {0};
    va_list args;
    va_start(args, format);
    td_buf_vprintf(&text, format, args);
    va_end(args);
    td_answer_json(x, status, json_pack("{so}", "status", td_json_str(td_buf_str(&text))));
    td_buf_fini(&text);
}

void td_answer_error(td_exchange *x, const td_error *err) {
    unsigned status = errors[err->code].status;
    if (err->code == TD_REFUSED) status = err->status;
    if (!status) status = (unsigned)td_number(x->api->settings, errors[err->code].setting);

    if (x->route && x->route->flags & TD_ROUTE_OPENAI) {
        td_answer_json(x, status, td_openai_error(err, status));
        return;
    }
    /* The Open Inference Protocol has its own form. */
    const char *path = td_http_path(x->call);
    bool is_v2 = strncmp(path, "/v2", 3) == 0 && (path[3] == '/' || !path[3]);
    json_t *message = td_json_str(err->uncut.len ? err->uncut : td_str_of(err->message));
    if (is_v2 && !td_enabled(x->api->settings, TD_S_LEGACY_V2_ERRORS)) {
        td_answer_json(x, status, json_pack("{so}", "error", message));
        return;
    }
    td_answer_json(x, status,
                   json_pack("{si ss so sO* so*}", "code", (int)status, "type",
                             errors[err->code].type, "message", message, "error",
                             is_v2 ? message : NULL, "traceback",
                             err->detail && !is_v2 ? td_json_text(err->detail) : NULL));
}
