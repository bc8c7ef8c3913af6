/* Borrowed views of bytes. A view promises no NUL at its end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *ptr;
    size_t len;
} td_str;

typedef struct {
    td_str name, value;
} td_pair;

#define TD_STR(literal) ((td_str){"" literal, sizeof(literal) - 1})
/* The two arguments of a "%.*s". */
#define TD_STR_ARG(s) (int)(s).len, ((s).ptr ? (s).ptr : "")

/* NULL gives the empty view. */
static inline td_str td_str_of(const char *text) {
    return (td_str){text ? text : "", text ? strlen(text) : 0};
}

static inline bool td_str_eq(td_str a, td_str b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool td_str_is(td_str s, const char *text) {
    return td_str_eq(s, td_str_of(text));
}

/* The `_i` forms ignore ASCII letter case. */
bool td_str_is_i(td_str s, const char *text);
bool td_str_starts_i(td_str s, const char *prefix);
bool td_str_ends_i(td_str s, const char *suffix);

td_str td_str_trim(td_str s);
td_str td_str_skip_bom(td_str s);
/* Returns what stands before the first `separator`, or all of it, and leaves the rest in `s`. */
td_str td_str_cut(td_str *s, char separator);
/* All but the first `bytes`, which it must have. */
static inline td_str td_str_after(td_str s, size_t bytes) {
    return (td_str){s.ptr + bytes, s.len - bytes};
}

/* These take something off the front of `in`, and return false if it is not all there. */
static inline bool td_str_take(td_str *in, size_t bytes, td_str *view) {
    if (in->len < bytes) return false;
    *view = (td_str){in->ptr, bytes};
    if (bytes) *in = td_str_after(*in, bytes);
    return true;
}

static inline bool td_str_take_copy(td_str *in, void *to, size_t bytes) {
    td_str view;
    if (!td_str_take(in, bytes, &view)) return false;
    memcpy(to, view.ptr, bytes);
    return true;
}

/* Text, and the NUL after it. */
static inline bool td_str_take_terminated(td_str *in, td_str *text) {
    size_t before = in->len;
    *text = td_str_cut(in, '\0');
    return text->len < before;
}

/* A decimal integer with an optional sign, and nothing else. */
bool td_str_to_int(td_str s, int64_t *out);
/* A NUL-terminated copy, which the caller frees. */
char *td_str_dup(td_str s);
/* The length of the well-formed UTF-8 character that starts `s`, or 0. */
size_t td_str_utf8_char(td_str s);
bool td_str_is_utf8(td_str s);
