#include "base/gzip.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

enum { STEP_BYTES = 64 * 1024, WITH_GZIP_HEAD = 16, WITH_EITHER_HEAD = 32, MEMORY_LEVEL = 8 };

struct td_inflater {
    z_stream stream;
    bool whole;
};

td_inflater *td_inflater_new(void) {
    td_inflater *z = td_calloc(1, sizeof *z);
    if (inflateInit2(&z->stream, MAX_WBITS + WITH_EITHER_HEAD) != Z_OK) abort(); /* no memory */
    return z;
}

void td_inflater_free(td_inflater *z) {
    if (z) inflateEnd(&z->stream);
    free(z);
}

bool td_inflate(td_inflater *z, td_str piece, td_buf *out, size_t max_bytes, td_error *err) {
    z_stream *s = &z->stream;
    s->next_in = (const Bytef *)piece.ptr;
    s->avail_in = (uInt)piece.len;
    for (bool has_more = piece.len; has_more;) {
        if (z->whole) inflateReset(s); /* gzip's members may follow each other */
        s->next_out = (Bytef *)td_buf_reserve(out, STEP_BYTES);
        s->avail_out = STEP_BYTES;
        int status = inflate(s, Z_NO_FLUSH);
        out->len += STEP_BYTES - s->avail_out;
        z->whole = status == Z_STREAM_END;
        if (out->len > max_bytes) return td_fail(err, TD_TOO_LARGE, "%s", "");
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return td_fail(err, TD_INVALID, "The compressed data is damaged, or is no gzip: %s",
                           s->msg ? s->msg : "it needs a dictionary");
        has_more = s->avail_in || (!z->whole && !s->avail_out);
    }
    return true;
}

bool td_inflate_end(const td_inflater *z, td_error *err) {
    return z->whole || td_fail(err, TD_INVALID, "The compressed data is cut short");
}

void td_deflate(td_str bytes, td_deflate_format format, td_buf *out) {
    z_stream s = {.next_in = (const Bytef *)bytes.ptr, .avail_in = (uInt)bytes.len};
    if (deflateInit2(&s, Z_BEST_SPEED, Z_DEFLATED,
                     MAX_WBITS + (format == TD_GZIP ? WITH_GZIP_HEAD : 0), MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        abort(); /* no memory */
    s.avail_out = (uInt)deflateBound(&s, bytes.len);
    s.next_out = (Bytef *)td_buf_reserve(out, s.avail_out);
    deflate(&s, Z_FINISH);
    out->len += s.total_out;
    deflateEnd(&s);
}
