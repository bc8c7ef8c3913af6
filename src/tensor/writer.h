/* Appends an answer to a buffer, up to a limit. Past the limit it only counts, so that the error
 * can give the answer's size without the answer taking that much memory. */
#pragma once

#include "base/buf.h"

typedef struct {
    td_buf *buf;
    size_t start; /* where the answer begins in `buf` */
    size_t limit;
    size_t dropped;
} td_writer;

static inline td_writer td_writer_on(td_buf *buf, size_t limit) {
    return (td_writer){buf, buf->len, limit, 0};
}

/* If this is over the limit, what is in the buffer is of no use. */
static inline size_t td_writer_bytes(const td_writer *w) {
    return w->dropped + w->buf->len - w->start;
}

static inline void td_writer_add(td_writer *w, const void *bytes, size_t len) {
    if (td_writer_bytes(w) + len > w->limit)
        w->dropped += len;
    else
        td_buf_add(w->buf, bytes, len);
}

static inline void td_writer_text(td_writer *w, const char *text) {
    td_writer_add(w, text, strlen(text));
}

static inline void td_writer_char(td_writer *w, char c) {
    td_writer_add(w, &c, 1);
}

/* To print in place: reserve room, write into it, and commit up to the text's end. */
static inline char *td_writer_reserve(td_writer *w, size_t bytes) {
    td_buf *b = w->buf;
    return b->cap - b->len >= bytes ? b->ptr + b->len : td_buf_reserve(b, bytes);
}

static inline void td_writer_commit(td_writer *w, const char *end) {
    size_t len = (size_t)(end - (w->buf->ptr + w->buf->len));
    if (td_writer_bytes(w) + len > w->limit)
        w->dropped += len;
    else
        w->buf->len += len;
}
