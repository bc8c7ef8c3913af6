/* A growing byte buffer. All zeros is an empty one. */
#pragma once

#include <stdarg.h>

#include "base/mem.h"
#include "base/str.h"

typedef struct {
    char *ptr;
    size_t len, cap;
} td_buf;

/* Frees the storage and leaves the buffer empty and usable. */
void td_buf_fini(td_buf *b);
/* Makes room for `more` bytes and returns where they go; the caller then adds to `len`. */
char *td_buf_reserve(td_buf *b, size_t more);
void td_buf_printf(td_buf *b, const char *format, ...) TD_PRINTF(2, 3);
void td_buf_vprintf(td_buf *b, const char *format, va_list args) TD_PRINTF(2, 0);
/* Drops the first `bytes` bytes. */
void td_buf_consume(td_buf *b, size_t bytes);
/* The content with a NUL after it, valid until the next change. */
char *td_buf_cstr(td_buf *b);
/* Adds `text` with U+FFFD in place of each byte that is not part of a UTF-8 character. */
void td_buf_add_utf8(td_buf *b, td_str text);

static inline void td_buf_add(td_buf *b, const void *bytes, size_t len) {
    if (len == 0) return;
    memcpy(b->cap - b->len >= len ? b->ptr + b->len : td_buf_reserve(b, len), bytes, len);
    b->len += len;
}

static inline void td_buf_add_str(td_buf *b, td_str s) {
    td_buf_add(b, s.ptr, s.len);
}

static inline void td_buf_add_char(td_buf *b, char c) {
    td_buf_add(b, &c, 1);
}

static inline td_str td_buf_str(const td_buf *b) {
    return (td_str){b->ptr ? b->ptr : "", b->len};
}
