/* What a call sends: headers, messages, and its status in trailers. */
#include <stdio.h>

#include "grpc/private.h"

/* Smaller messages gain nothing, and larger ones would hold up the loop. */
enum { LEAST_DEFLATED_BYTES = 1024, MOST_DEFLATED_BYTES = 256 * 1024 };
enum { FRAME_HEAD_BYTES = 9 };
/* Were any byte progress, a window opened by one at a time could hold an answer for ever. */
enum { PROGRESS_BYTES = 16 * 1024 };

typedef struct {
    nghttp2_nv items[8];
    size_t count;
    char status[4];
} header_list;

/* nghttp2 copies the value. Those that differ each time would only churn the peer's table. */
static void add(header_list *list, const char *name, td_str value, bool is_constant) {
    list->items[list->count++] =
        (nghttp2_nv){(uint8_t *)name, (uint8_t *)value.ptr, strlen(name), value.len,
                     NGHTTP2_NV_FLAG_NO_COPY_NAME | (is_constant ? 0 : NGHTTP2_NV_FLAG_NO_INDEX)};
}

static void add_head(header_list *list, td_grpc_call *call) {
    call->began_answer = true;
    add(list, ":status", TD_STR("200"), true);
    add(list, "content-type", TD_STR("application/grpc"), true);
    add(list, "grpc-accept-encoding", TD_STR("identity,deflate,gzip"), true);
    if (call->reader.may_inflate) add(list, "grpc-encoding", call->encoding, true);
    if (call->head.request_id) add(list, "x-request-id", td_str_of(call->head.request_id), false);
}

static void add_status(header_list *list, const td_grpc_call *call) {
    td_str number = TD_STR("0");
    if (call->status != TD_GRPC_OK) {
        snprintf(list->status, sizeof list->status, "%u", (unsigned char)call->status);
        number = td_str_of(list->status);
    }
    add(list, "grpc-status", number, true);
    if (call->details.len) add(list, "grpc-message", call->details, false);
}

static ssize_t offer_data(nghttp2_session *session, int32_t stream_id, uint8_t *unused, /* NOLINT */
                          size_t room, uint32_t *flags, nghttp2_data_source *source,
                          void *connection) {
    (void)unused, (void)source, (void)connection;
    td_grpc_call *call = nghttp2_session_get_stream_user_data(session, stream_id);
    if (!call) return NGHTTP2_ERR_DEFERRED; /* it is being reset */
    size_t waiting = call->out.len - call->sent, bytes = TD_MIN(waiting, room);
    if (call->finished && bytes == waiting) {
        header_list trailers = {0};
        add_status(&trailers, call);
        if (nghttp2_submit_trailer(session, stream_id, trailers.items, trailers.count))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    } else if (!bytes) {
        return NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    return (ssize_t)bytes;
}

static void expect_reading(td_grpc_call *call) {
    call->progress_bytes = 0;
    call->read_by_us =
        td_grpc_due_in(call, call->connection->grpc->limits.idle_timeout_s * TD_SECOND);
}

static void note_sent(td_grpc_call *call, size_t bytes) {
    td_grpc *grpc = call->connection->grpc;
    call->sent += bytes;
    size_t waiting = call->out.len - call->sent;
    if (call->sent >= waiting) {
        td_buf_consume(&call->out, call->sent);
        call->sent = 0;
        if (!waiting) td_buf_fini(&call->out);
        td_grpc_call_count_bytes(call);
    }
    call->progress_bytes += bytes;
    if (waiting) {
        if (call->progress_bytes >= PROGRESS_BYTES) expect_reading(call);
    } else if (!call->finished) {
        call->read_by_us = TD_NEVER;
    }
    if (!call->congested || waiting > grpc->limits.max_backlog_bytes / 2) return;
    call->congested = false;
    call->hurry_until_us = TD_NEVER;
    td_task_post(grpc->loop, &call->resume);
}

int td_grpc_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *frame_head,
                      size_t bytes, nghttp2_data_source *source, void *connection) {
    (void)source;
    td_grpc_connection *c = connection;
    td_grpc_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (!call) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    td_buf_add(&c->out, frame_head, FRAME_HEAD_BYTES);
    td_buf_add(&c->out, td_buf_str(&call->out).ptr + call->sent, bytes);
    note_sent(call, bytes);
    return c->out.len >= TD_GRPC_WRITE_BYTES ? NGHTTP2_ERR_PAUSE : 0;
}

static void wake(td_grpc_call *call) {
    nghttp2_session *session = call->connection->session;
    if (call->began_answer) {
        nghttp2_session_resume_data(session, call->stream_id);
    } else {
        header_list head = {0};
        add_head(&head, call);
        if (call->finished) add_status(&head, call);
        nghttp2_submit_response(
            session, call->stream_id, head.items, head.count,
            call->finished ? NULL : &(nghttp2_data_provider){.read_callback = offer_data});
    }
    if (call->read_by_us == TD_NEVER) expect_reading(call);
    td_grpc_flush_soon(call->connection);
}

/* Replaces the `bytes` at `at` with their compressed form if that is shorter. */
static size_t deflate_in_place(const td_grpc_call *call, char *at, size_t bytes) {
    if (!call->reader.may_inflate || bytes < LEAST_DEFLATED_BYTES || bytes > MOST_DEFLATED_BYTES)
        return bytes;
    td_buf small = {0};
    td_deflate((td_str){at, bytes}, td_str_is(call->encoding, "gzip") ? TD_GZIP : TD_ZLIB, &small);
    if (small.len < bytes) memcpy(at, small.ptr, small.len);
    bytes = TD_MIN(bytes, small.len);
    td_buf_fini(&small);
    return bytes;
}

bool td_grpc_send(td_grpc_call *call, const ProtobufCMessage *message) {
    if (call->finished) return true;
    size_t bytes = protobuf_c_message_get_packed_size(message);
    char *prefix = td_buf_reserve(&call->out, TD_GRPC_PREFIX_BYTES + bytes);
    protobuf_c_message_pack(message, (uint8_t *)prefix + TD_GRPC_PREFIX_BYTES);
    size_t sent_bytes = deflate_in_place(call, prefix + TD_GRPC_PREFIX_BYTES, bytes);
    td_grpc_put_prefix(prefix, sent_bytes < bytes, sent_bytes);
    call->out.len += TD_GRPC_PREFIX_BYTES + sent_bytes;
    td_grpc_call_count_bytes(call);
    wake(call);
    if (call->out.len - call->sent > call->connection->grpc->limits.max_backlog_bytes)
        call->congested = call->was_congested = true;
    return !call->congested;
}

void td_grpc_hurry(td_grpc_call *call) {
    if (call->congested && call->hurry_until_us == TD_NEVER)
        call->hurry_until_us = td_grpc_due_in(call, TD_CATCH_UP_US);
}

void td_grpc_finish(td_grpc_call *call, td_grpc_status status, td_str details) {
    if (call->finished) return;
    call->finished = true;
    call->hurry_until_us = call->upload_until_us = TD_NEVER;
    call->status = status;
    if (details.len) {
        td_buf text = {0};
        td_grpc_add_details(&text, details);
        call->details = td_arena_copy(&call->head.arena, td_buf_str(&text));
        td_buf_fini(&text);
    }
    wake(call);
}

void td_grpc_turn_away(td_grpc_call *call) {
    header_list head = {0};
    add(&head, ":status", call->is_post ? TD_STR("415") : TD_STR("405"), true);
    add(&head, "grpc-message",
        TD_STR("This port speaks gRPC: send a POST of type application/grpc"), true);
    call->finished = call->began_answer = true;
    nghttp2_submit_response(call->connection->session, call->stream_id, head.items, head.count,
                            NULL);
    expect_reading(call);
}
