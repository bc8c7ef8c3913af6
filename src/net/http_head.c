/* Refusing a request for its head: one that leaves no room for an answer, or has two readings. */
#include <ctype.h>

#include "net/http_private.h"

enum { BYTES_PER_VALUE = 64 }; /* the daemon's record of a header, a cookie or a parameter */

/* The response's head is built in the same fixed memory as the request's. */
static bool leaves_room(const td_http_listener *l, size_t bytes) {
    return bytes <= l->http->limits.max_head_bytes + TD_WIRE_MAX_HEADERS_BYTES;
}

/* The only look at the URL before it is split and decoded. A daemon older than 1.0 that runs out of
 * memory over that gives no answer at all. */
void *td_http_on_url(void *listener, const char *url, struct MHD_Connection *mhd) {
    td_http_connection *c = td_http_connection_of(mhd);
    td_str sent = td_str_of(url);
    size_t parameters = 0;
    c->url_bytes = sent.len;
    c->url_has_control = sent.len && strstr(url, "%00"); /* would end a path or a name early */
    for (size_t i = 0; i < sent.len; i++) {
        parameters += url[i] == (parameters ? '&' : '?');
        c->url_has_control |= (unsigned char)url[i] < ' ';
    }
    if (!leaves_room(listener, sent.len + parameters * BYTES_PER_VALUE))
        td_http_send_bare(listener, mhd, MHD_HTTP_URI_TOO_LONG, "");
    return NULL;
}

/* The head lies in one piece, from its method on. */
static const char *end_of_head(const td_http_call *call) {
    return call->method +
           MHD_get_connection_info(call->mhd, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;
}

typedef struct {
    const char *head_end;
    size_t bytes;
} tally;

static enum MHD_Result count_value(void *data, enum MHD_ValueKind kind, const char *name,
                                   size_t name_bytes, const char *value, size_t value_bytes) {
    (void)value;
    tally *t = data;
    t->bytes += BYTES_PER_VALUE;
    /* Depending on how the bytes came, the daemon lists the last header among the trailers too. */
    if (kind == MHD_FOOTER_KIND && name >= t->head_end)
        t->bytes += name_bytes + value_bytes + strlen(": \r\n");
    return MHD_YES;
}

bool td_http_check_size(td_http_call *call) {
    td_http *http = call->listener->http;
    tally t = {.head_end = end_of_head(call)};
    /* The daemon keeps a second, parsed copy of the cookies. */
    t.bytes = (size_t)(t.head_end - call->method) +
              td_str_of(MHD_lookup_connection_value(call->mhd, MHD_HEADER_KIND, "Cookie")).len;
    MHD_get_connection_values_n(
        call->mhd, MHD_HEADER_KIND | MHD_COOKIE_KIND | MHD_GET_ARGUMENT_KIND | MHD_FOOTER_KIND,
        count_value, &t);
    if (t.bytes <= http->limits.max_head_bytes) return true;
    td_error err;
    td_fail(&err, TD_HEAD_TOO_LARGE,
            "The request's URL and headers take %zu bytes, but max_head_size is %" PRIu64
            ". Send less, or raise that setting",
            t.bytes, http->limits.max_head_bytes);
    if (!call->answered) http->handler.on_refused(call->state, &err);
    if (leaves_room(call->listener, t.bytes)) return true;
    td_http_send_bare(call->listener, call->mhd, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, "");
    return false;
}

bool td_http_is_token(td_str text) {
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        if (c == 0 || c >= 0x80 || !(isalnum(c) || strchr("!#$%&'*+-.^_`|~", c))) return false;
    }
    return text.len > 0;
}

typedef struct {
    unsigned lengths, encodings, hosts;
    bool bad_name, bad_value, bad_encoding;
    /* Where the text of the last line ended, how long a line's end is, and whether all were so. */
    const char *line_end;
    ptrdiff_t break_bytes;
    bool uneven;
} survey;

static enum MHD_Result survey_header(void *data, enum MHD_ValueKind kind, const char *name,
                                     size_t name_bytes, const char *value, size_t value_bytes) {
    (void)kind;
    survey *s = data;
    td_str key = {name, name_bytes};
    s->bad_name |= !td_http_is_token(key);
    s->bad_value |= memchr(value, '\r', value_bytes) != NULL;
    s->lengths += td_str_is_i(key, "Content-Length");
    s->hosts += td_str_is_i(key, "Host");
    if (td_str_is_i(key, "Transfer-Encoding")) {
        s->encodings++;
        s->bad_encoding |= !td_str_is_i((td_str){value, value_bytes}, "chunked");
    }
    if (!s->break_bytes) s->break_bytes = name - s->line_end;
    s->uneven |= name - s->line_end != s->break_bytes;
    s->line_end = value + value_bytes;
    return MHD_YES;
}

bool td_http_daemon_is_strict(void) {
    return MHD_get_version()[0] != '0';
}

/* Before 1.0, the daemon drops what follows a NUL in a line, and adds a folded line to the header's
 * name, so that "Content-: 5\r\n Length" frames a body. It parses in place, so either shows as a
 * gap between the pieces that it hands over. Later ones see to both themselves. */
static bool has_gaps(const td_http_call *call, const char *version, const survey *s) {
    if (td_http_daemon_is_strict()) return false;
    const char *after_method = call->method + strlen(call->method) + 1;
    ptrdiff_t tail_bytes = end_of_head(call) - s->line_end;
    return s->uneven || (tail_bytes != 2 && tail_bytes != 4) ||
           (s->break_bytes && tail_bytes != 2 * s->break_bytes) ||
           after_method + strspn(after_method, " ") < call->path ||
           call->path + call->connection->url_bytes + 1 != version;
}

static const char *find_fault(const td_http_call *call, const char *version, const survey *s) {
    if (call->connection->url_has_control) return "Put no control character in the URL, and no %00";
    if (s->bad_name || !td_http_is_token(td_str_of(call->method)))
        return "A method or a header's name has a character that HTTP forbids, such as a blank "
               "before the colon";
    if (s->bad_value || has_gaps(call, version, s))
        return "Put each header on one line, with no NUL or CR in it, and end every line in CR LF";
    /* To a proxy, a 200 would mean that what follows is none of its business. */
    if (strcmp(call->method, "CONNECT") == 0)
        return "This server opens no tunnels: use GET or POST";
    if (s->hosts > 1) return "Send one Host";
    if (s->lengths + s->encodings > 1 || s->bad_encoding)
        return "Send one Content-Length, or else 'Transfer-Encoding: chunked' alone";
    if (s->encodings && call->chunks_unknown) return "HTTP/1.0 has no chunks: send Content-Length";
    return NULL;
}

/* RFC 9112: 2.2, 3.2, 5 and 6. */
bool td_http_check_syntax(td_http_call *call, const char *version, td_error *err) {
    survey s = {.line_end = version + strlen(version)};
    MHD_get_connection_values_n(call->mhd, MHD_HEADER_KIND, survey_header, &s);
    call->chunked = s.encodings > 0;
    const char *fault = find_fault(call, version, &s);
    return !fault || td_fail(err, TD_INVALID, "Invalid HTTP message. %s", fault);
}
