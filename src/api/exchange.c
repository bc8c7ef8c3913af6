#include "api/exchange.h"

#include "api/access_log.h"
#include "api/server_span.h"
#include "api/workflows.h"
#include "net/form.h"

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

unsigned td_exchange_status_of(const td_exchange *x, const td_error *err) {
    unsigned status = err->code == TD_REFUSED ? err->status : errors[err->code].status;
    return status ? status : (unsigned)td_number(x->api->settings, errors[err->code].setting);
}

const char *td_error_type(const td_error *err) {
    return errors[err->code].type;
}

void td_exchange_begin(td_exchange *x) {
    x->api = x->port->api;
    td_random_uuid(x->id);
    if (td_enabled(x->api->settings, TD_S_ACCESS_LOG)) x->started_us = td_now_us();
    td_tracer *tracer = x->api->registry->host->tracer;
    if (tracer) td_server_span_begin(x, tracer);
}

void td_exchange_record(td_exchange *x, unsigned status, unsigned own_status) {
    x->api->budget.used_bytes -= x->held_bytes;
    x->held_bytes = 0;
    if (status < 400 && x->route && x->route->flags & TD_ROUTE_QUIET) return;
    td_series_record(x->api->by_status[status / 100 == 2 ? 0 : status / 100 == 4 ? 1 : 2], 1);
    if (x->started_us) td_access_log(x, own_status);
    if (status >= 500) td_access_log_failure(x, own_status);
    if (x->span) td_server_span_end(x, status, own_status);
}

void *td_exchange_state(td_exchange *x, size_t bytes) {
    x->state = memset(td_arena_alloc(x->arena, bytes), 0, bytes);
    return x->state;
}

td_str td_exchange_header(const td_exchange *x, const char *name) {
    size_t len = strlen(name);
    for (const td_pair *h = x->headers.items; h < x->headers.items + x->headers.count; h++)
        if (h->name.len == len && td_str_is_i(h->name, name)) return h->value;
    return (td_str){0};
}

const char *td_exchange_param(const td_exchange *x, const char *name) {
    for (size_t i = x->query.count; i-- > 0;)
        if (td_str_is(x->query.items[i].name, name)) return x->query.items[i].value.ptr;
    return NULL;
}

td_str td_exchange_body_type(td_exchange *x) {
    td_str type = td_exchange_header(x, "Content-Type");
    return type.len ? td_media_type(x->arena, type) : TD_STR("");
}

void td_exchange_hold(td_exchange *x, uint64_t bytes) {
    x->held_bytes += bytes;
    x->api->budget.used_bytes += bytes;
}

bool td_exchange_read_form(td_exchange *x, td_input **fields, uint32_t *count, td_error *err) {
    td_str type = td_exchange_header(x, "Content-Type");
    if (!td_str_starts_i(type, "multipart/")) td_exchange_hold(x, x->body.len);
    return td_form_read(x->arena, type, x->body, fields, count, err);
}

td_model *td_exchange_model(td_exchange *x) {
    td_error err;
    td_model *m = td_registry_find(x->api->registry, x->params.model, x->params.version, &err);
    if (m) return m;
    if (td_exchange_names_workflow(x))
        td_fail(&err, TD_NO_MODEL, "%s. That is a workflow: use /%s/%.*s", err.message,
                x->route->role == TD_ROLE_MANAGEMENT ? "workflows" : "wfpredict",
                TD_STR_ARG(x->params.model));
    /* Tracebacks are for the operator. */
    if (x->route->role != TD_ROLE_MANAGEMENT) err.detail = NULL;
    td_answer_error(x, &err);
    return NULL;
}

void td_answer_text(td_exchange *x, unsigned status, const char *content_type, td_str body) {
    td_buf headers = {0};
    td_wire_put_pair(&headers, TD_STR("content-type"), td_str_of(content_type));
    td_answer_reply(x, &(td_reply){status, td_buf_str(&headers), body, true});
    td_buf_fini(&headers);
}

void td_answer_json(td_exchange *x, unsigned status, json_t *doc) {
    x->outlet->document(x, status, doc);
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
