#include "base/error.h"

#include <stdio.h>

#include "base/buf.h"

static void store(td_error *err, td_buf *text) {
    size_t len = text->len;
    if (len >= sizeof err->message) {
        len = sizeof err->message - sizeof "...";
        while (len && (text->ptr[len] & 0xC0) == 0x80) len--; /* not inside a character */
    }
    snprintf(err->message, sizeof err->message, "%.*s%s", (int)len, td_buf_cstr(text),
             len < text->len ? "..." : "");
    td_buf_fini(text);
}

bool td_fail(td_error *err, td_code code, const char *format, ...) {
    td_buf text = {0}; /* apart from `err`, whose old message may be an argument */
    va_list args;
    va_start(args, format);
    td_buf_vprintf(&text, format, args);
    va_end(args);
    err->code = code;
    err->status = 0;
    err->detail = NULL;
    err->uncut = err->tags = TD_STR("");
    store(err, &text);
    return false;
}

bool td_error_prefix(td_error *err, const char *format, ...) {
    td_buf text = {0};
    va_list args;
    va_start(args, format);
    td_buf_vprintf(&text, format, args);
    va_end(args);
    td_buf_add_str(&text, td_str_of(err->message));
    store(err, &text);
    return false;
}
