#include "api/access_log.h"

#include <stdlib.h>

#include "base/log_line.h"
#include "base/url.h"

enum { MAX_METHOD_BYTES = 16, MAX_URI_BYTES = 512, MAX_ID_BYTES = 128, FAILURES_PER_SECOND = 10 };

/* One word of the log, whatever the client wrote. `reserved` is percent-encoded too. */
static void add_word(td_buf *line, td_str text, size_t most, const char *reserved) {
    for (size_t i = 0; i < TD_MIN(text.len, most); i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        bool plain = c > '?' ? c <= '~' : c > ' ' && c != '"' && c != '%' && !strchr(reserved, c);
        if (plain) {
            td_buf_add_char(line, (char)c);
        } else {
            td_buf_printf(line, "%%%02X", c);
        }
    }
}

static td_str caller_id(const td_exchange *x) {
    td_str id = td_exchange_header(x, "x-request-id");
    return (td_str){id.ptr, TD_MIN(id.len, MAX_ID_BYTES)};
}

static td_peer_name peer_of(const td_exchange *x) {
    return td_peer_name_of(x->outlet->peer(x));
}

static void add_request(td_buf *line, const td_exchange *x) {
    td_buf_add_str(line, TD_STR(" \""));
    add_word(line, td_str_of(x->method), MAX_METHOD_BYTES, "");
    td_buf_add_char(line, ' ');
    add_word(line, td_str_of(x->path), MAX_URI_BYTES, "?#");
}

/* The HTTP daemon keeps only the decoded query. */
static void add_query(td_buf *line, td_exchange *x) {
    const td_pair *query = x->query.items;
    size_t count = x->query.count, end = line->len + MAX_URI_BYTES;
    /* If a signed URL was sent unescaped, the parameters after it are the rest of its query. */
    bool in_signed_url = false;
    for (size_t i = 0; i < count && line->len < end && !in_signed_url; i++) {
        td_buf_add_char(line, i ? '&' : '?');
        add_word(line, query[i].name, MAX_URI_BYTES, "&#+=");
        td_buf_add_char(line, '=');
        const char *value = query[i].value.ptr;
        char *shown = td_is_url(value) ? td_hide_url_secrets(value) : NULL;
        /* Other APIs take a key in the query, so some clients try that. */
        if (!shown && td_keys_include(x->api->keys, query[i].value))
            shown = td_strdup(TD_URL_HIDDEN);
        add_word(line, shown ? td_str_of(shown) : query[i].value, MAX_URI_BYTES, "&#+");
        in_signed_url = shown && strchr(shown, '?');
        free(shown);
    }
    line->len = TD_MIN(line->len, end);
}

static void add_torchserve(td_buf *line, td_exchange *x, unsigned status, uint64_t took_us) {
    td_peer_name name = peer_of(x);
    const char *peer = name.port ? name.host : "0.0.0.0";
    bool is_v6 = strchr(peer, ':') != NULL;
    td_buf_add_str(line, td_str_of(is_v6 ? "/[" : "/"));
    td_buf_add_str(line, td_str_of(peer));
    td_buf_add_str(line, td_str_of(is_v6 ? "]:" : ":"));
    td_log_add_count(line, name.port);
    add_request(line, x);
    add_query(line, x);
    td_buf_add_char(line, ' ');
    td_buf_add_str(line, td_str_of(x->protocol));
    td_buf_add_str(line, TD_STR("\" "));
    td_log_add_count(line, status);
    td_buf_add_char(line, ' ');
    td_log_add_count(line, took_us / TD_MS);
}

static void add_plain(td_buf *line, td_exchange *x, unsigned status, uint64_t took_us) {
    td_peer_name peer = peer_of(x);
    td_buf_add_str(line, td_str_of(peer.host));
    add_request(line, x);
    td_buf_add_str(line, TD_STR("\" "));
    td_log_add_count(line, status);
    td_buf_add_char(line, ' ');
    td_log_add_real(line, (double)took_us / 1e3);
    td_buf_add_str(line, TD_STR(" ms id="));
    td_buf_add(line, x->id, TD_UUID_CHARS);
    td_str theirs = caller_id(x);
    if (theirs.len) td_buf_add_str(line, TD_STR(" client_id="));
    add_word(line, theirs, MAX_ID_BYTES, "");
}

static void add_ids(td_buf *members, const td_exchange *x) {
    td_log_add_member(members, "request_id", td_str_of(x->id));
    td_str theirs = caller_id(x);
    if (theirs.len) td_log_add_member(members, "client_request_id", theirs);
}

static void add_members(td_buf *members, td_exchange *x, unsigned status, uint64_t took_us) {
    td_str method = td_str_of(x->method), path = td_str_of(x->path);
    td_peer_name peer = peer_of(x);
    td_log_add_member(members, "client", td_str_of(peer.host));
    td_log_add_member(members, "method",
                      (td_str){method.ptr, TD_MIN(method.len, MAX_METHOD_BYTES)});
    td_log_add_member(members, "path", (td_str){path.ptr, TD_MIN(path.len, MAX_URI_BYTES)});
    td_buf_add_str(members, TD_STR(",\"status\":"));
    td_log_add_count(members, status);
    td_buf_add_str(members, TD_STR(",\"duration_ms\":"));
    td_log_add_real(members, (double)took_us / 1e3);
    add_ids(members, x);
}

static void put(td_api *api, td_logger logger, td_level level) {
    td_log_put(&(td_log_entry){.logger = logger,
                               .level = level,
                               .text = td_buf_str(&api->log_text),
                               .members = td_buf_str(&api->log_members)});
    api->log_text.len = api->log_members.len = 0;
}

static void log_ids(td_exchange *x, unsigned status, td_level level) {
    td_buf *text = &x->api->log_text;
    td_buf_printf(text, "Request %s ended with %u; its caller's x-request-id is ", x->id, status);
    add_word(text, caller_id(x), MAX_ID_BYTES, "");
    if (td_log_current_format() == TD_LOG_JSON) add_ids(&x->api->log_members, x);
    put(x->api, TD_LOGGER_SERVER, level);
}

void td_access_log(td_exchange *x, unsigned status) {
    td_api *api = x->api;
    td_log_format format = td_log_current_format();
    uint64_t took_us = td_now_us() - x->started_us;
    (format == TD_LOG_TORCHSERVE ? add_torchserve : add_plain)(&api->log_text, x, status, took_us);
    if (format == TD_LOG_JSON) add_members(&api->log_members, x, status, took_us);
    put(api, TD_LOGGER_ACCESS, TD_INFO);
    /* Shippers' patterns leave no room for ids in TorchServe's line. */
    if (format == TD_LOG_TORCHSERVE && td_log_wants(TD_INFO) && caller_id(x).len)
        log_ids(x, status, TD_INFO);
}

void td_access_log_failure(td_exchange *x, unsigned status) {
    td_api *api = x->api;
    bool told_already = x->started_us && td_log_wants(TD_INFO);
    if (told_already || !td_log_wants(TD_WARN) || !caller_id(x).len) return;
    uint64_t second = td_now_us() / TD_SECOND;
    if (second != api->failure_log.second) api->failure_log.count = 0;
    api->failure_log.second = second;
    if (++api->failure_log.count <= FAILURES_PER_SECOND) log_ids(x, status, TD_WARN);
}
