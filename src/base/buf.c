#include "base/buf.h"

#include <stdio.h>
#include <stdlib.h>

void td_buf_fini(td_buf *b) {
    free(b->ptr);
    *b = (td_buf){0};
}

char *td_buf_reserve(td_buf *b, size_t more) {
    if (!b->ptr || b->cap - b->len < more) {
        if (more > SIZE_MAX / 4 - b->len) abort();
        size_t needed = TD_MAX(b->len + more, (size_t)128);
        b->cap = TD_MAX(needed, b->cap * 2);
        b->ptr = td_realloc(b->ptr, b->cap);
    }
    return b->ptr + b->len;
}

void td_buf_vprintf(td_buf *b, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    char *at = td_buf_reserve(b, 64);
    size_t room = b->cap - b->len;
    int len = vsnprintf(at, room, format, args);
    if (len > 0 && (size_t)len >= room)
        len = vsnprintf(td_buf_reserve(b, (size_t)len + 1), (size_t)len + 1, format, again);
    if (len > 0) b->len += (size_t)len;
    va_end(again);
}

void td_buf_printf(td_buf *b, const char *format, ...) {
    va_list args;
    va_start(args, format);
    td_buf_vprintf(b, format, args);
    va_end(args);
}

void td_buf_consume(td_buf *b, size_t bytes) {
    b->len -= bytes;
    if (b->len && bytes) memmove(b->ptr, b->ptr + bytes, b->len);
}

char *td_buf_cstr(td_buf *b) {
    *td_buf_reserve(b, 1) = '\0';
    return b->ptr;
}

void td_buf_add_utf8(td_buf *b, td_str text) {
    while (text.len) {
        size_t len = td_str_utf8_char(text);
        td_buf_add_str(b, len ? (td_str){text.ptr, len} : TD_STR("\xEF\xBF\xBD"));
        if (!len) len = 1;
        text = (td_str){text.ptr + len, text.len - len};
    }
}
