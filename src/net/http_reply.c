/* Sending a response, whole or as a stream. */
#include <gnutls/gnutls.h>
#include <stdlib.h>

#include "net/http_private.h"

enum { STREAM_BLOCK_BYTES = 16 * 1024 };

/* Kept apart, because clients take each chunk for one message. */
typedef struct {
    td_link link;
    size_t bytes, sent;
    char data[];
} chunk;

static bool may_pass(td_pair header) {
    static const char *const framing[] = {"content-length", "transfer-encoding", "connection",
                                          "keep-alive",     "upgrade",           "trailer"};
    for (size_t i = 0; i < TD_COUNT(framing); i++)
        if (td_str_is_i(header.name, framing[i])) return false;
    if (!td_http_is_token(header.name)) return false;
    for (size_t i = 0; i < header.value.len; i++) {
        unsigned char c = (unsigned char)header.value.ptr[i];
        if ((c < ' ' && c != '\t') || c == 0x7F) return false;
    }
    return true;
}

static void add_unless_given(struct MHD_Response *r, const td_http_head *head, td_pair header) {
    if (head->given.len == 0 || !MHD_get_response_header(r, header.name.ptr))
        MHD_add_response_header(r, header.name.ptr, header.value.ptr);
}

static void set_response(td_http_call *call, const td_http_head *head, struct MHD_Response *r) {
    call->status = head->status;
    call->response = r;
    td_http_resume(call);
    if (!r) return;

    td_pair header;
    for (td_str rest = head->given; td_wire_take_pair(&rest, &header);)
        /* The daemon refuses an empty value, and a blank one reads the same. */
        if (may_pass(header))
            MHD_add_response_header(r, header.name.ptr, header.value.len ? header.value.ptr : " ");
    for (size_t i = 0; i < head->own_count; i++) add_unless_given(r, head, head->own[i]);
    for (td_str rest = td_buf_str(&call->listener->http->common_headers);
         td_wire_take_pair(&rest, &header);)
        add_unless_given(r, head, header);
    /* To HEAD the daemon sends a stream's last chunk all the same, where no client expects it. */
    bool stray_bytes = call->streaming && strcmp(call->method, "HEAD") == 0;
    if (call->listener->http->sheds || stray_bytes)
        MHD_add_response_header(r, "Connection", "close");
}

void td_http_respond(td_http_call *call, const td_http_head *head, td_str body) {
    /* The arena outlives the response's last read of it. */
    td_str copy = td_arena_copy(&call->arena, body);
    td_http_hold(call, copy.len);
    call->answered = true;
    set_response(
        call, head,
        MHD_create_response_from_buffer(copy.len, (void *)copy.ptr, MHD_RESPMEM_PERSISTENT));
}

void td_http_send_bare(td_http_listener *l, struct MHD_Connection *mhd, unsigned status,
                       const char *body) {
    td_http_connection *c = td_http_connection_of(mhd);
    char *text = td_format("HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s",
                           status, MHD_get_reason_phrase_for(status), strlen(body), body);
    if (l->plain_twin) {
        void *session =
            MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
        (void)gnutls_record_send(session, text, strlen(text));
    } else {
        (void)send(c->fd, text, strlen(text), MSG_NOSIGNAL);
    }
    free(text);
    shutdown(c->fd, SHUT_WR); /* so the daemon cannot add an answer of its own */
    c->cut_off = true;
    c->deadline_us = td_now_us() + TD_HTTP_LINGER_US;
}

static void drop_chunk(td_http_call *call) {
    chunk *c = TD_CONTAINER(td_list_pop(&call->chunks), chunk, link);
    call->backlog_bytes -= sizeof *c + c->bytes;
    td_http_release(call, sizeof *c + c->bytes);
    free(c);
}

void td_http_drop_chunks(td_http_call *call) {
    while (!td_list_empty(&call->chunks)) drop_chunk(call);
}

static void set_congested(td_http_call *call, bool congested) {
    if (call->congested == congested) return;
    call->congested = congested;
    call->connection->deadline_us = congested ? td_now_us() + TD_CATCH_UP_US : TD_NEVER;
}

static ssize_t end_of_stream(const td_http_call *call) {
    if (!call->broken) return MHD_CONTENT_READER_END_OF_STREAM;
    /* Without chunks a close is how a whole body ends, so only a reset tells the difference. */
    if (call->chunks_unknown)
        (void)connect(call->connection->fd, &(struct sockaddr){.sa_family = AF_UNSPEC},
                      sizeof(struct sockaddr));
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

static ssize_t read_stream(void *data, uint64_t position, char *out, size_t room) {
    (void)position;
    td_http_call *call = data;
    if (!td_list_empty(&call->chunks)) {
        chunk *c = TD_CONTAINER(call->chunks.next, chunk, link);
        size_t bytes = TD_MIN(room, c->bytes - c->sent);
        memcpy(out, c->data + c->sent, bytes);
        c->sent += bytes;
        if (c->sent == c->bytes) drop_chunk(call);
        const td_http *http = call->listener->http;
        if (call->congested && call->backlog_bytes <= http->limits.max_backlog_bytes / 2) {
            set_congested(call, false);
            http->handler.on_drained(call->state);
        }
        return (ssize_t)bytes;
    }
    if (call->answered) return end_of_stream(call);
    td_http_suspend(call);
    return 0;
}

void td_http_stream_begin(td_http_call *call, const td_http_head *head) {
    call->streaming = true;
    set_response(call, head,
                 MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES,
                                                   read_stream, call, NULL));
}

bool td_http_stream_write(td_http_call *call, td_str bytes) {
    if (bytes.len == 0) return !call->congested; /* on the wire it would mean the end */
    chunk *c = td_malloc(sizeof *c + bytes.len);
    *c = (chunk){.bytes = bytes.len};
    memcpy(c->data, bytes.ptr, bytes.len);
    td_list_append(&call->chunks, &c->link);
    call->backlog_bytes += sizeof *c + bytes.len;
    td_http_hold(call, sizeof *c + bytes.len);
    td_http_resume(call);
    if (call->backlog_bytes > call->listener->http->limits.max_backlog_bytes)
        set_congested(call, true);
    return !call->congested;
}

void td_http_stream_end(td_http_call *call, bool complete) {
    call->answered = true;
    call->broken = !complete;
    set_congested(call, false); /* nobody waits for it any more */
    td_http_resume(call);
}
