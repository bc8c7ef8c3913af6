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
/* A decimal integer with an optional sign, and nothing else. */
bool td_str_to_int(td_str s, int64_t *out);
/* A NUL-terminated copy, which the caller frees. */
char *td_str_dup(td_str s);
/* The length of the well-formed UTF-8 character that starts `s`, or 0. */
size_t td_str_utf8_char(td_str s);
bool td_str_is_utf8(td_str s);
