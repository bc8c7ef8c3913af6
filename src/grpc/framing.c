#include "grpc/framing.h"

#include <arpa/inet.h>

/* A declared length is only a claim: no more than this is set aside on its word. */
#define MAX_RESERVED_BYTES ((size_t)1 << 20)

static td_str take(td_str *in, size_t most) {
    td_str taken = {in->ptr, TD_MIN(most, in->len)};
    *in = (td_str){in->ptr + taken.len, in->len - taken.len};
    return taken;
}

static bool refuse_size(const td_grpc_reader *r, size_t bytes, td_error *err) {
    return td_fail(err, TD_TOO_LARGE, "The message has %s%zu bytes, but %s is %zu. Send less%s",
                   r->inflater ? "decompressed to at least " : "", bytes,
                   r->is_fixed ? "this method's limit" : "max_request_size", r->max_bytes,
                   r->is_fixed ? "" : ", or raise that setting");
}

static bool read_prefix(td_grpc_reader *r, td_error *err) {
    uint32_t length = 0;
    memcpy(&length, r->prefix + 1, sizeof length);
    r->missing_bytes = ntohl(length);
    if (r->prefix[0] > (r->may_inflate ? 1 : 0))
        return td_fail(err, TD_INVALID,
                       "A message starts with the byte %u. That must be 0, or 1 if grpc-encoding "
                       "names a compression",
                       r->prefix[0]);
    if (r->missing_bytes > r->max_bytes) return refuse_size(r, r->missing_bytes, err);
    if (r->prefix[0] && r->missing_bytes) r->inflater = td_inflater_new();
    return true;
}

static bool inflate_piece(td_grpc_reader *r, td_str piece, td_error *err) {
    if (!td_inflate(r->inflater, piece, &r->message, r->max_bytes, err))
        return err->code == TD_TOO_LARGE && refuse_size(r, r->message.len, err);
    return r->missing_bytes || td_inflate_end(r->inflater, err);
}

td_grpc_reading td_grpc_read(td_grpc_reader *r, td_str *in, td_str *message, td_error *err) {
    if (r->prefix_bytes < sizeof r->prefix) {
        td_str part = take(in, sizeof r->prefix - r->prefix_bytes);
        memcpy(r->prefix + r->prefix_bytes, part.ptr, part.len);
        r->prefix_bytes += part.len;
        if (r->prefix_bytes < sizeof r->prefix) return TD_GRPC_READ_MORE;
        if (!read_prefix(r, err)) return TD_GRPC_READ_FAILED;
    }
    td_str piece = take(in, r->missing_bytes);
    r->missing_bytes -= piece.len;
    if (r->inflater) {
        if (!inflate_piece(r, piece, err)) return TD_GRPC_READ_FAILED;
    } else if (!r->message.len && !r->missing_bytes) {
        *message = piece;
        return TD_GRPC_READ_WHOLE;
    } else {
        if (!r->message.len && piece.len)
            td_buf_reserve(&r->message, TD_MIN(piece.len + r->missing_bytes, MAX_RESERVED_BYTES));
        td_buf_add_str(&r->message, piece);
    }
    *message = td_buf_str(&r->message);
    return r->missing_bytes ? TD_GRPC_READ_MORE : TD_GRPC_READ_WHOLE;
}

void td_grpc_reader_reset(td_grpc_reader *r) {
    td_inflater_free(r->inflater);
    r->inflater = NULL;
    td_buf_fini(&r->message);
    r->prefix_bytes = r->missing_bytes = 0;
}

void td_grpc_put_prefix(char prefix[TD_GRPC_PREFIX_BYTES], bool compressed, size_t bytes) {
    uint32_t length = htonl((uint32_t)bytes);
    prefix[0] = (char)compressed;
    memcpy(prefix + 1, &length, sizeof length);
}
