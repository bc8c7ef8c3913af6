/* Receiving a request, and what the handler may ask about it. */
#include <inttypes.h>
#include <stdlib.h>

#include "net/http_private.h"

/* Most clients read no answer until they have sent everything, so the body of a refused request is
 * read and thrown away, up to this much beyond the limit. */
#define MAX_DISCARDED_BYTES (UINT64_C(1) << 30)
/* A declared length is only a claim: no more than this is set aside on its word. */
#define MAX_RESERVED_BYTES (UINT64_C(1) << 20)

static const char WHY_DROPPED[] = "The request was dropped, because the client closed its side of "
                                  "the connection. Keep it open until the answer has come.\n";

static const char *find_header(const td_http_call *call, const char *name) {
    return MHD_lookup_connection_value(call->mhd, MHD_HEADER_KIND, name);
}

static bool tell_left(td_http_call *call) {
    if (!call->dispatched || call->answered) return false;
    call->answered = true;
    call->listener->http->handler.on_left(call->state);
    return true;
}

void td_http_abandon(td_http_call *call) {
    if (!tell_left(call)) return;
    if (call->streaming) {
        td_http_stream_end(call, false);
        return;
    }
    /* A client that has closed only its sending side can still read this. */
    td_http_respond(call, &(td_http_head){.status = TD_HTTP_CLIENT_LEFT}, td_str_of(WHY_DROPPED));
}

static void refuse_size(td_http_call *call, uint64_t bytes, bool exact) {
    td_http *http = call->listener->http;
    td_error err;
    td_fail(&err, TD_TOO_LARGE,
            "The request's body has %s%" PRIu64 " bytes, but max_request_size is %" PRIu64
            ". Send less, or raise that setting",
            exact ? "" : "at least ", bytes, http->limits.max_body_bytes);
    http->handler.on_refused(call->state, &err);
}

static enum MHD_Result queue_response(td_http_call *call) {
    if (!call->congested) call->connection->deadline_us = TD_NEVER;
    call->sending = true;
    enum MHD_Result result = MHD_queue_response(call->mhd, call->status, call->response);
    MHD_destroy_response(call->response);
    call->response = NULL;
    return result;
}

static enum MHD_Result receive_head(td_http_call *call, const char *version) {
    td_http *http = call->listener->http;
    uint64_t now_us = td_now_us();
    call->connection->deadline_us = now_us + http->limits.upload_timeout_s * TD_SECOND;
    td_acceptor_note_progress(call->listener->gate, &call->connection->guest, now_us);
    call->state = http->handler.on_head(call->listener->data, call);
    if (!td_http_check_size(call)) return MHD_NO;
    td_error err;
    if (!td_http_check_syntax(call, version, &err)) {
        if (!call->answered) http->handler.on_refused(call->state, &err);
        return queue_response(call); /* this early, it closes too */
    }

    /* The daemon has checked that it is a number. */
    const char *declared = find_header(call, "Content-Length");
    uint64_t bytes = declared ? strtoull(declared, NULL, 10) : 0;
    if (!call->answered && bytes > http->limits.max_body_bytes) refuse_size(call, bytes, true);
    if (!call->answered) {
        if (bytes && !call->ignores_body)
            td_buf_reserve(&call->body, TD_MIN(bytes, MAX_RESERVED_BYTES));
        return MHD_YES;
    }
    bool waits_for_leave = find_header(call, "Expect") != NULL;
    if (waits_for_leave || bytes > http->limits.max_body_bytes + MAX_DISCARDED_BYTES)
        return queue_response(call);
    return MHD_YES;
}

static void drop_body(td_http_call *call) {
    td_http_release(call, call->body.len);
    td_buf_fini(&call->body);
}

static enum MHD_Result receive_piece(td_http_call *call, td_str piece) {
    td_http *http = call->listener->http;
    td_error err;
    call->received_bytes += piece.len;
    td_acceptor_note_upload(call->listener->gate, &call->connection->guest, piece.len);
    if (call->answered)
        return call->received_bytes <= http->limits.max_body_bytes + MAX_DISCARDED_BYTES ? MHD_YES
                                                                                         : MHD_NO;
    if (call->received_bytes > http->limits.max_body_bytes) {
        drop_body(call);
        refuse_size(call, call->received_bytes, false);
    } else if (call->ignores_body) {
        return MHD_YES;
    } else if (!td_budget_has_room(http->limits.budget, piece.len, &err)) {
        drop_body(call);
        http->handler.on_refused(call->state, &err);
    } else {
        td_buf_add_str(&call->body, piece);
        td_http_hold(call, piece.len);
    }
    return MHD_YES;
}

static enum MHD_Result receive_end(td_http_call *call) {
    if (call->chunked && !call->dispatched && !td_http_check_size(call)) return MHD_NO;
    if (!call->dispatched && !call->answered) {
        call->connection->deadline_us = TD_NEVER;
        call->dispatched = true;
        call->listener->http->handler.on_body(call->state);
        if (call->connection->hung_up) td_http_abandon(call);
    }
    if (call->response) return queue_response(call);
    if (call->answered) return MHD_NO; /* no response could be made */
    td_http_await(call);
    return MHD_YES;
}

enum MHD_Result td_http_on_request(void *listener, struct MHD_Connection *mhd, const char *path,
                                   const char *method, const char *version, const char *upload,
                                   size_t *upload_bytes, void **call_slot) {
    td_http_call *call = *call_slot;
    ((td_http_listener *)listener)->vain_runs = 0;
    if (!call) {
        if (td_http_connection_of(mhd)->cut_off) return MHD_NO;
        call = *call_slot = td_malloc(sizeof *call);
        *call = (td_http_call){
            .listener = listener,
            .connection = td_http_connection_of(mhd),
            .mhd = mhd,
            .method = method,
            .path = path,
            .chunks_unknown = strcmp(version, MHD_HTTP_VERSION_1_0) == 0,
        };
        td_list_init(&call->chunks);
        call->connection->call = call;
        call->listener->calls[TD_HTTP_MOVING]++;
        call->listener->http->call_count++;
        return receive_head(call, version);
    }
    if (*upload_bytes == 0) return receive_end(call);
    td_str piece = {upload, *upload_bytes};
    *upload_bytes = 0;
    return receive_piece(call, piece);
}

void td_http_on_completed(void *listener, struct MHD_Connection *mhd, void **call_slot,
                          enum MHD_RequestTerminationCode how) {
    td_http *http = ((td_http_listener *)listener)->http;
    td_http_call *call = *call_slot;
    if (!call) return;
    *call_slot = NULL;
    tell_left(call);
    /* A resumed connection is mostly read first, and closed at its end with the answer unsent. */
    if (call->response && call->status == TD_HTTP_CLIENT_LEFT && call->connection->hung_up &&
        how != MHD_REQUEST_TERMINATED_DAEMON_SHUTDOWN)
        td_http_send_bare(listener, mhd, TD_HTTP_CLIENT_LEFT, WHY_DROPPED);
    call->connection->call = NULL;
    call->listener->calls[call->pace]--;
    call->listener->may_have_input = true;
    uint64_t now_us = td_now_us();
    call->connection->deadline_us = now_us + http->limits.idle_timeout_s * TD_SECOND;
    td_acceptor_note_progress(call->listener->gate, &call->connection->guest, now_us);
    if (call->response) MHD_destroy_response(call->response);
    td_http_drop_chunks(call);
    td_http_release(call, call->held_bytes);
    td_buf_fini(&call->body);
    td_arena_fini(&call->arena);
    free(call);
    if (--http->call_count == 0 && http->idle) td_task_post(http->loop, http->idle);
}

td_arena *td_http_arena(td_http_call *call) {
    return &call->arena;
}

const char *td_http_method(const td_http_call *call) {
    return call->method;
}

bool td_http_lacks_tls(const td_http_call *call) {
    return call->listener->gate != &call->listener->acceptor;
}

const char *td_http_path(const td_http_call *call) {
    return call->path;
}

void td_http_ignore_body(td_http_call *call) {
    call->ignores_body = true;
}

td_str td_http_body(const td_http_call *call) {
    return td_buf_str(&call->body);
}

const struct sockaddr *td_http_peer(const td_http_call *call) {
    return MHD_get_connection_info(call->mhd, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
}

const char *td_http_version(const td_http_call *call) {
    return call->chunks_unknown ? MHD_HTTP_VERSION_1_0 : MHD_HTTP_VERSION_1_1;
}

static enum MHD_Result add_pair(void *cursor, enum MHD_ValueKind kind, const char *name,
                                size_t name_bytes, const char *value, size_t value_bytes) {
    /* The daemon strips the blanks before a header's value, but not those after it. */
    if (value && kind == MHD_HEADER_KIND)
        while (value_bytes && (value[value_bytes - 1] == ' ' || value[value_bytes - 1] == '\t'))
            value_bytes--;
    td_pair **next = cursor;
    *(*next)++ = (td_pair){{name, name_bytes}, {value ? value : "", value_bytes}};
    return MHD_YES;
}

static size_t list_values(td_http_call *call, enum MHD_ValueKind kind, td_pair **pairs) {
    size_t count = (size_t)MHD_get_connection_values_n(call->mhd, kind, NULL, NULL);
    td_pair *next = *pairs = td_arena_alloc(&call->arena, count * sizeof **pairs);
    MHD_get_connection_values_n(call->mhd, kind, add_pair, &next);
    return count;
}

size_t td_http_headers(td_http_call *call, td_pair **pairs) {
    return list_values(call, MHD_HEADER_KIND, pairs);
}

size_t td_http_query(td_http_call *call, td_pair **pairs) {
    return list_values(call, MHD_GET_ARGUMENT_KIND, pairs);
}
