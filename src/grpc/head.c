/* A call's request headers. nghttp2 has checked their characters, and put names in lower case. */
#include "grpc/private.h"

enum { BYTES_PER_HEADER = 32 }; /* as HTTP/2 counts */

/* These tell how the call travels, and would mislead a handler about its input. */
static bool is_for_transport(td_str name) {
    return name.ptr[0] == ':' || td_str_starts_i(name, "grpc-") || td_str_ends_i(name, "-bin") ||
           td_str_starts_i(name, "content-") || td_str_is(name, "te") ||
           td_str_is(name, "user-agent") || td_str_starts_i(name, "accept");
}

void td_grpc_take_header(td_grpc_call *call, td_str name, td_str value) {
    td_grpc_head *head = &call->head;
    call->head_bytes += name.len + value.len + BYTES_PER_HEADER;
    bool has_room = call->head_bytes <= call->connection->grpc->limits.max_head_bytes;
    if (td_str_is(name, ":method")) {
        call->is_post = td_str_is(value, "POST");
    } else if (td_str_is(name, "content-type")) {
        td_str type = td_str_trim(td_str_cut(&value, ';'));
        call->is_grpc =
            td_str_is_i(type, "application/grpc") || td_str_is_i(type, "application/grpc+proto");
    } else if (!has_room || !name.len) {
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
