/* A call's life, and the messages that it receives.
 *
 * The connection's window opens again as soon as bytes come, and a call's own only as they are
 * read. So a paused call stops its own client's writes, and no other call's. */
#include <stdlib.h>

#include "grpc/private.h"

/* A piece can stand for a thousand times its size. A turn takes about a millisecond. */
enum { PACKED_PIECE_BYTES = 1024, INFLATED_PER_TURN_BYTES = 256 * 1024 };

static td_grpc_call *call_of(nghttp2_session *session, int32_t stream_id) {
    return nghttp2_session_get_stream_user_data(session, stream_id);
}

static const td_grpc_handler *handler_of(const td_grpc_call *call) {
    return &call->connection->grpc->handler;
}

void td_grpc_call_count_bytes(td_grpc_call *call) {
    td_budget *budget = call->connection->grpc->limits.budget;
    budget->used_bytes -= call->held_bytes;
    call->held_bytes = call->reader.message.len + call->unread.len + call->out.len;
    budget->used_bytes += call->held_bytes;
}

static void refuse(td_grpc_call *call, const td_error *err) {
    if (!call->finished) handler_of(call)->on_refused(call->state, err);
}

static void expect_message(td_grpc_call *call) {
    call->upload_until_us =
        td_grpc_due_in(call, call->connection->grpc->limits.upload_timeout_s * TD_SECOND);
}

static bool may_read(const td_grpc_call *call) {
    return !call->finished && !call->paused && !call->congested;
}

static td_grpc_reading read_piece(td_grpc_call *call, td_str *in, td_str *message, td_error *err) {
    td_grpc_reader *r = &call->reader;
    if (!r->may_inflate) return td_grpc_read(r, in, message, err);
    size_t offered = TD_MIN(in->len, (size_t)PACKED_PIECE_BYTES), before = r->message.len;
    td_str piece = {in->ptr, offered};
    td_grpc_reading reading = td_grpc_read(r, &piece, message, err);
    *in = (td_str){piece.ptr, in->len - (offered - piece.len)};
    if (r->inflater) call->connection->inflated_bytes += r->message.len - before;
    return reading;
}

/* Leaves in `in` what must wait. */
static void read_messages(td_grpc_call *call, td_str *in) {
    size_t before = in->len;
    while (in->len && may_read(call)) {
        if (call->reader.may_inflate &&
            call->connection->inflated_bytes >= INFLATED_PER_TURN_BYTES) {
            td_task_post_next_turn(call->connection->grpc->loop, &call->resume);
            break;
        }
        td_str message;
        td_error err;
        td_grpc_reading reading = read_piece(call, in, &message, &err);
        if (reading == TD_GRPC_READ_MORE) {
            if (call->upload_until_us == TD_NEVER) expect_message(call);
            continue;
        }
        call->upload_until_us = TD_NEVER;
        if (reading == TD_GRPC_READ_WHOLE) {
            handler_of(call)->on_message(call->state, message);
        } else {
            refuse(call, &err);
        }
        td_grpc_reader_reset(&call->reader);
    }
    nghttp2_session_consume_stream(call->connection->session, call->stream_id, before - in->len);
}

static void after_reading(td_grpc_call *call) {
    td_error err;
    td_grpc_call_count_bytes(call);
    bool holds_input = call->reader.message.len || call->unread.len;
    if (holds_input && !td_budget_has_room(call->connection->grpc->limits.budget, 0, &err))
        refuse(call, &err);
    if (call->finished && holds_input) {
        td_grpc_reader_reset(&call->reader);
        td_buf_fini(&call->unread);
        call->unread_from = 0;
        td_grpc_call_count_bytes(call);
    }
    if (!call->half_closed || call->told_half_close || call->unread.len || call->finished) return;
    call->told_half_close = true;
    call->upload_until_us = TD_NEVER;
    if (td_grpc_reader_is_midway(&call->reader)) {
        td_fail(&err, TD_INVALID, "The call ended in the middle of a message");
        refuse(call, &err);
    } else {
        handler_of(call)->on_half_close(call->state);
    }
}

static void resume(void *data) {
    td_grpc_call *call = data;
    if (call->was_congested && !call->congested && !call->finished) {
        call->was_congested = false;
        handler_of(call)->on_drained(call->state);
    }
    if (!call->unread.len) return;
    /* No more in one turn than a socket would give: a whole window can hold 400,000 messages. */
    size_t bytes = TD_MIN(call->unread.len - call->unread_from, (size_t)TD_GRPC_READ_BYTES);
    td_str piece = {call->unread.ptr + call->unread_from, bytes};
    read_messages(call, &piece);
    call->unread_from += bytes - piece.len;
    size_t rest_bytes = call->unread.len - call->unread_from;
    if (rest_bytes && may_read(call))
        td_task_post_next_turn(call->connection->grpc->loop, &call->resume);
    /* Not after each message, which would move the rest once for each. */
    if (call->unread_from >= rest_bytes) {
        td_buf_consume(&call->unread, call->unread_from);
        call->unread_from = 0;
    }
    if (!call->unread.len) td_buf_fini(&call->unread);
    after_reading(call);
    td_grpc_flush_soon(call->connection);
}

void td_grpc_limit_messages(td_grpc_call *call, size_t max_bytes) {
    call->reader.max_bytes = max_bytes;
    call->reader.is_fixed = true;
}

void td_grpc_pause(td_grpc_call *call, bool paused) {
    call->paused = paused;
    if (!paused) td_task_post(call->connection->grpc->loop, &call->resume);
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t bytes, void *connection) {
    (void)flags, (void)connection;
    nghttp2_session_consume_connection(session, bytes);
    td_grpc_call *call = call_of(session, stream_id);
    if (!call || call->finished) return 0;
    td_acceptor_note_upload(&call->connection->listener->acceptor, &call->connection->guest, bytes);
    td_str in = {(const char *)data, bytes};
    if (!call->unread.len) read_messages(call, &in);
    td_buf_add_str(&call->unread, in);
    if (in.len) call->upload_until_us = TD_NEVER; /* the wait is ours */
    after_reading(call);
    return 0;
}

static bool is_request_head(const nghttp2_frame *frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame,
                            void *connection) {
    td_grpc_connection *c = connection;
    c->decoded_bytes = 0;
    if (!is_request_head(frame)) return 0;
    td_grpc_call *call = td_malloc(sizeof *call);
    *call = (td_grpc_call){
        .connection = c,
        .stream_id = frame->hd.stream_id,
        .head = {.method = "", .deadline_us = TD_NEVER, .peer = (struct sockaddr *)&c->peer},
        .reader.max_bytes = c->grpc->limits.max_body_bytes,
        .resume = {.run = resume, .data = call},
        .read_by_us = TD_NEVER,
        .hurry_until_us = TD_NEVER,
    };
    expect_message(call);
    td_list_append(&c->calls, &call->link);
    if (c->call_count++ == 0)
        td_acceptor_note_progress(&c->listener->acceptor, &c->guest, td_now_us());
    nghttp2_session_set_stream_user_data(session, call->stream_id, call);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_bytes, const uint8_t *value, size_t value_bytes, uint8_t flags,
                     void *connection) {
    (void)flags;
    /* One byte can repeat a header of 4 KiB, which nghttp2 checks each time. A reset of the stream
     * would not do: the next could go on where this one stopped. Any client may name each
     * entry of the table once, and is then told if that is over the limit. */
    enum { MOST_GROWTH = 16 };
    td_grpc_connection *c = connection;
    c->decoded_bytes += name_bytes + value_bytes;
    if (c->decoded_bytes > c->grpc->limits.max_head_bytes + NGHTTP2_DEFAULT_HEADER_TABLE_SIZE +
                               MOST_GROWTH * frame->hd.length)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    td_grpc_call *call = call_of(session, frame->hd.stream_id);
    if (call && is_request_head(frame))
        td_grpc_take_header(call, (td_str){(const char *)name, name_bytes},
                            (td_str){(const char *)value, value_bytes});
    return 0;
}

static void begin(td_grpc_call *call) {
    if (!call->is_post || !call->is_grpc) {
        td_grpc_turn_away(call);
        return;
    }
    td_error err;
    bool ok = td_grpc_check_head(call, &err);
    /* A head that is cut may lack its method or its key, and that is not what is wrong with it. */
    if (!ok && (err.code == TD_HEAD_TOO_LARGE || call->lacks_room)) {
        bool may_retry = err.code == TD_UNAVAILABLE;
        td_grpc_finish(call, may_retry ? TD_GRPC_UNAVAILABLE : TD_GRPC_RESOURCE_EXHAUSTED,
                       td_str_of(err.message));
        return;
    }
    call->state = handler_of(call)->on_head(call->connection->listener->options.data, call);
    if (call->head.may_idle) call->upload_until_us = TD_NEVER;
    if (!ok) refuse(call, &err);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *connection) {
    (void)connection;
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) return 0;
    td_grpc_call *call = call_of(session, frame->hd.stream_id);
    if (!call) return 0;
    if (is_request_head(frame) && !call->finished) begin(call);
    call->half_closed = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (call->half_closed) after_reading(call);
    return 0;
}

/* The answer is whole, so a client that is still sending may stop (RFC 9113, 8.1). */
static int on_sent(nghttp2_session *session, const nghttp2_frame *frame, void *connection) {
    (void)connection;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->hd.flags & NGHTTP2_FLAG_END_STREAM &&
        nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                  NGHTTP2_NO_ERROR);
    return 0;
}

void td_grpc_call_free(td_grpc_call *call) {
    td_grpc_connection *c = call->connection;
    call->finished = true;
    if (call->state) handler_of(call)->on_closed(call->state);
    td_task_cancel(&call->resume);
    td_grpc_reader_reset(&call->reader);
    td_buf_fini(&call->unread);
    td_buf_fini(&call->out);
    td_buf_fini(&call->metadata);
    td_grpc_call_count_bytes(call);
    td_grpc_release_head(call);
    td_arena_fini(&call->head.arena);
    td_list_remove(&call->link);
    c->call_count--;
    free(call);
    if (c->call_count) return;
    c->used_us = td_now_us();
    td_acceptor_note_progress(&c->listener->acceptor, &c->guest, c->used_us);
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, uint32_t error,
                           void *connection) {
    (void)error, (void)connection;
    td_grpc_call *call = call_of(session, stream_id);
    if (call) td_grpc_call_free(call);
    return 0;
}

/* Not by waiting for the reset to be sent: it would queue behind what the client does not read. */
static void reset(td_grpc_call *call) {
    td_grpc_connection *c = call->connection;
    nghttp2_submit_rst_stream(c->session, NGHTTP2_FLAG_NONE, call->stream_id,
                              NGHTTP2_ENHANCE_YOUR_CALM);
    nghttp2_session_set_stream_user_data(c->session, call->stream_id, NULL);
    td_grpc_call_free(call);
    td_grpc_flush_soon(c);
}

uint64_t td_grpc_call_check(td_grpc_call *call, uint64_t now_us) {
    bool is_late = now_us >= call->upload_until_us;
    if (now_us >= TD_MIN(call->read_by_us, call->hurry_until_us) ||
        (is_late && !call->state && !call->finished)) {
        reset(call);
        return TD_NEVER;
    }
    td_error err;
    if (now_us >= call->head.deadline_us) {
        td_fail(&err, TD_EXPIRED, "The call's deadline has passed");
        refuse(call, &err);
    } else if (is_late && call->connection->grpc->idle) {
        td_fail(&err, TD_UNAVAILABLE, "The server is stopping");
        refuse(call, &err);
    } else if (is_late) {
        td_fail(&err, TD_EXPIRED, "The message did not arrive within upload_timeout");
        refuse(call, &err);
    }
    if (call->finished) return call->read_by_us;
    return TD_MIN(TD_MIN(call->read_by_us, call->hurry_until_us),
                  TD_MIN(call->head.deadline_us, call->upload_until_us));
}

void td_grpc_set_callbacks(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, td_grpc_send_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
}
