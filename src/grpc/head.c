/* A call's request headers. nghttp2 has checked their characters, and put names in lower case. */
#include "grpc/private.h"

enum { BYTES_PER_HEADER = 32 }; /* as HTTP/2 counts */
enum { BYTES_PER_CALL = 1024 }; /* its own state, and nghttp2's */
/* So few calls of a connection, with heads so small, are always taken: a probe must be answered. */
enum { FREE_CALLS = 8, FREE_HEAD_BYTES = 1024 };

/* Heads come before any key is checked, so they get only half of the budget. */
static bool hold(td_grpc_call *call, size_t bytes) {
    td_grpc *grpc = call->connection->grpc;
    td_budget *budget = grpc->limits.budget;
    if (!call->kept_head_bytes) bytes += BYTES_PER_CALL;
    bool is_free =
        call->connection->call_count <= FREE_CALLS && call->head_bytes <= FREE_HEAD_BYTES;
    call->lacks_room |= !is_free && (grpc->head_bytes + bytes > budget->max_bytes / 2 ||
                                     budget->used_bytes + bytes > budget->max_bytes);
    if (call->lacks_room) return false;
    call->kept_head_bytes += bytes;
    grpc->head_bytes += bytes;
    budget->used_bytes += bytes;
    return true;
}

void td_grpc_release_head(td_grpc_call *call) {
    td_grpc *grpc = call->connection->grpc;
    grpc->head_bytes -= call->kept_head_bytes;
    grpc->limits.budget->used_bytes -= call->kept_head_bytes;
    call->kept_head_bytes = 0;
}

/* These tell how the call travels, and would mislead a handler about its input. */
static bool is_for_transport(td_str name) {
    return name.ptr[0] == ':' || td_str_starts_i(name, "grpc-") || td_str_ends_i(name, "-bin") ||
           td_str_starts_i(name, "content-") || td_str_is(name, "te") ||
           td_str_is(name, "user-agent") || td_str_starts_i(name, "accept");
}

void td_grpc_take_header(td_grpc_call *call, td_str name, td_str value) {
    td_grpc_head *head = &call->head;
    size_t bytes = name.len + value.len + BYTES_PER_HEADER;
    call->head_bytes += bytes;
    bool has_room = call->head_bytes <= call->connection->grpc->limits.max_head_bytes;
    if (td_str_is(name, ":method")) {
        call->is_post = td_str_is(value, "POST");
    } else if (td_str_is(name, "content-type")) {
        td_str type = td_str_trim(td_str_cut(&value, ';'));
        call->is_grpc =
            td_str_is_i(type, "application/grpc") || td_str_is_i(type, "application/grpc+proto");
    } else if (!has_room || !name.len || !hold(call, bytes)) {
        return;
    } else if (td_str_is(name, ":path")) {
        td_str_cut(&value, '/');
        head->method = td_arena_copy(&head->arena, value).ptr;
    } else if (td_str_is(name, "authorization")) {
        head->authorization = td_arena_copy(&head->arena, value);
    } else if (td_str_is(name, "grpc-encoding")) {
        call->encoding = td_arena_copy(&head->arena, value);
    } else if (td_str_is(name, "grpc-timeout")) {
        call->timeout = td_arena_copy(&head->arena, value);
    } else if (!is_for_transport(name)) {
        td_pair pair = {td_arena_copy(&head->arena, name), td_arena_copy(&head->arena, value)};
        td_buf_add(&call->metadata, &pair, sizeof pair);
        head->metadata = (td_pair *)(void *)call->metadata.ptr;
        head->metadata_count++;
    }
}

bool td_grpc_check_head(td_grpc_call *call, td_error *err) {
    uint64_t limit = call->connection->grpc->limits.max_head_bytes, timeout_us = 0;
    if (call->head_bytes > limit)
        return td_fail(err, TD_HEAD_TOO_LARGE,
                       "The call's metadata takes %zu bytes, but max_head_size is %" PRIu64
                       ". Send less, or raise that setting",
                       call->head_bytes, limit);
    if (call->lacks_room)
        return td_fail(err, TD_UNAVAILABLE,
                       "The server holds as many calls and as much metadata as max_buffered_size "
                       "allows. Try again, or raise that setting");
    call->reader.may_inflate =
        td_str_is(call->encoding, "gzip") || td_str_is(call->encoding, "deflate");
    if (call->encoding.len && !call->reader.may_inflate && !td_str_is(call->encoding, "identity"))
        return td_fail(err, TD_NO_ROUTE,
                       "The compression '%.100s' is not supported. Use gzip, deflate or none",
                       call->encoding.ptr);
    if (!call->timeout.ptr) return true;
    if (!td_grpc_read_timeout(call->timeout, &timeout_us))
        return td_fail(err, TD_INVALID,
                       "grpc-timeout is '%.100s'; expected up to 8 digits and a unit, as in 100m",
                       call->timeout.ptr);
    call->head.deadline_us = td_grpc_due_in(call, timeout_us);
    return true;
}

td_grpc_head *td_grpc_head_of(td_grpc_call *call) {
    return &call->head;
}
