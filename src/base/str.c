#include "base/str.h"

#include <ctype.h>
#include <strings.h>

#include "base/mem.h"

bool td_str_is_i(td_str s, const char *text) {
    return s.len == strlen(text) && td_str_starts_i(s, text);
}

bool td_str_starts_i(td_str s, const char *prefix) {
    size_t len = strlen(prefix);
    return len == 0 || (s.len >= len && strncasecmp(s.ptr, prefix, len) == 0);
}

bool td_str_ends_i(td_str s, const char *suffix) {
    size_t len = strlen(suffix);
    return len == 0 || (s.len >= len && strncasecmp(s.ptr + s.len - len, suffix, len) == 0);
}

td_str td_str_trim(td_str s) {
    while (s.len && isspace((unsigned char)s.ptr[0])) s.ptr++, s.len--;
    while (s.len && isspace((unsigned char)s.ptr[s.len - 1])) s.len--;
    return s;
}

td_str td_str_skip_bom(td_str s) {
    if (s.len >= 3 && memcmp(s.ptr, "\xEF\xBB\xBF", 3) == 0) return (td_str){s.ptr + 3, s.len - 3};
    return s;
}

td_str td_str_cut(td_str *s, char separator) {
    td_str head = *s;
    if (s->len == 0) return head;
    const char *at = memchr(s->ptr, separator, s->len);
    if (at) head.len = (size_t)(at - s->ptr);
    size_t taken = head.len + (at != NULL);
    *s = (td_str){s->ptr + taken, s->len - taken};
    return head;
}

bool td_str_to_int(td_str s, int64_t *out) {
    bool negative = s.len && s.ptr[0] == '-';
    size_t i = negative || (s.len && s.ptr[0] == '+');
    if (i == s.len) return false;
    int64_t value = 0;
    for (; i < s.len; i++) {
        int digit = s.ptr[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, negative ? -digit : digit, &value))
            return false;
    }
    *out = value;
    return true;
}

char *td_str_dup(td_str s) {
    char *copy = td_malloc(s.len + 1);
    if (s.len) memcpy(copy, s.ptr, s.len);
    copy[s.len] = '\0';
    return copy;
}

size_t td_str_utf8_char(td_str s) {
    const unsigned char *p = (const unsigned char *)s.ptr;
    if (s.len == 0) return 0;
    if (p[0] < 0x80) return 1;
    if (p[0] < 0xC2 || p[0] > 0xF4) return 0;
    size_t len = p[0] < 0xE0 ? 2 : p[0] < 0xF0 ? 3 : 4;
    if (s.len < len) return 0;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = p[0] == 0xE0 ? 0xA0 : p[0] == 0xF0 ? 0x90 : 0x80;
    unsigned high = p[0] == 0xED ? 0x9F : p[0] == 0xF4 ? 0x8F : 0xBF;
    if (p[1] < low || p[1] > high) return 0;
    for (size_t i = 2; i < len; i++)
        if ((p[i] & 0xC0) != 0x80) return 0;
    return len;
}

bool td_str_is_utf8(td_str s) {
    while (s.len) {
        size_t len = td_str_utf8_char(s);
        if (!len) return false;
        s = (td_str){s.ptr + len, s.len - len};
    }
    return true;
}
