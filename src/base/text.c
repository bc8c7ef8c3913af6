#include "base/text.h"

#include <iconv.h>

#include "base/log.h"
#include "base/sniff.h"

/* No-break, figure, narrow no-break, zero-width and ideographic; and a byte order mark, which
 * joining two files leaves in the middle. */
static const char *const odd_spaces[] = {"\u00A0", "\u2007", "\u202F", "\u200B",
                                         "\u3000", "\uFEFF", NULL};
static const char *const curly_quotes[] = {"\u201C", "\u201D", "\u201E", "\u2018", "\u2019", NULL};

bool td_text_recode(td_buf *text, const char *encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) return false;
    td_buf utf8 = {0};
    char *in = text->ptr;
    char *to = td_buf_reserve(&utf8, text->len * 3);
    size_t left = text->len, room = utf8.cap;
    bool ok = iconv(converter, &in, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    utf8.len = utf8.cap - room;
    td_buf_fini(ok ? text : &utf8);
    if (ok) *text = utf8;
    return ok;
}

static const char *wide_encoding(td_str bytes) {
    if (bytes.len >= 4 &&
        (memcmp(bytes.ptr, "\xFF\xFE\0\0", 4) == 0 || memcmp(bytes.ptr, "\0\0\xFE\xFF", 4) == 0))
        return "UTF-32";
    bool marked = td_str_starts_i(bytes, "\xFF\xFE") || td_str_starts_i(bytes, "\xFE\xFF");
    return marked ? "UTF-16" : NULL;
}

bool td_text_is_wide(td_str bytes) {
    return wide_encoding(bytes) != NULL;
}

/* Of the first line that has a NUL, or is not UTF-8. */
static size_t first_bad_line(td_str text, bool for_nul) {
    size_t number = 1;
    for (; text.len; number++) {
        td_str line = td_text_take_line(&text);
        if (for_nul ? memchr(line.ptr, '\0', line.len) != NULL : !td_str_is_utf8(line)) break;
    }
    return number;
}

bool td_text_decode(td_buf *text, const char *name, td_error *err) {
    const char *wide = wide_encoding(td_buf_str(text));
    if (wide && !td_text_recode(text, wide))
        return td_fail(err, TD_INVALID,
                       "%s starts as %s, but is cut short or goes on in another encoding; save it "
                       "as UTF-8",
                       name, wide);
    td_buf_consume(text, text->len - td_str_skip_bom(td_buf_str(text)).len);
    td_str bytes = td_buf_str(text);
    const char *verdict = td_sniff(bytes, TD_SNIFF_ALL);
    if (verdict) return td_fail(err, TD_INVALID, "%s %s", name, verdict);
    if (td_str_starts_i(bytes, "```"))
        return td_fail(err, TD_INVALID, "%s starts with Markdown's ```; remove those lines", name);
    if (memchr(bytes.ptr, '\0', bytes.len))
        return td_fail(err, TD_INVALID,
                       "%s is not plain text: line %zu has a NUL byte. It may be UTF-16, as "
                       "PowerShell's >> adds; save it all as UTF-8",
                       name, first_bad_line(bytes, true));
    if (td_str_is_utf8(bytes)) return true;
    td_log(TD_WARN, "%s is read as Windows-1252, since line %zu is not UTF-8; save it as UTF-8",
           name, first_bad_line(bytes, false));
    /* Five bytes mean nothing in the first, and TorchServe's properties may hold any. */
    return td_text_recode(text, "WINDOWS-1252") || td_text_recode(text, "ISO-8859-1") ||
           td_fail(err, TD_INVALID, "%s is not UTF-8; save it as that", name);
}

static size_t starts_with_one(td_str s, const char *const *marks) {
    for (; *marks; marks++)
        if (td_str_starts_i(s, *marks)) return strlen(*marks);
    return 0;
}

static size_t ends_with_one(td_str s, const char *const *marks) {
    for (; *marks; marks++)
        if (td_str_ends_i(s, *marks)) return strlen(*marks);
    return 0;
}

size_t td_text_odd_space(td_str s) {
    return s.len && (s.ptr[0] & 0x80) ? starts_with_one(s, odd_spaces) : 0;
}

size_t td_text_curly_quote(td_str s) {
    return starts_with_one(s, curly_quotes);
}

td_str td_text_trim(td_str s) {
    s = td_str_trim(s);
    for (size_t n; (n = td_text_odd_space(s));) s = td_str_trim((td_str){s.ptr + n, s.len - n});
    for (size_t n; (n = ends_with_one(s, odd_spaces));) s = td_str_trim((td_str){s.ptr, s.len - n});
    return s;
}

bool td_text_is_quoted(td_str s) {
    if (s.len >= 2 && (s.ptr[0] == '"' || s.ptr[0] == '\'')) return s.ptr[s.len - 1] == s.ptr[0];
    size_t first = td_text_curly_quote(s);
    return first && s.len > first && ends_with_one(s, curly_quotes);
}

td_str td_text_take_line(td_str *text) {
    td_str line = {text->ptr, 0};
    while (line.len < text->len && line.ptr[line.len] != '\n' && line.ptr[line.len] != '\r')
        line.len++;
    td_str rest = {line.ptr + line.len, text->len - line.len};
    size_t end = td_str_starts_i(rest, "\r\n") ? 2 : rest.len > 0;
    *text = (td_str){rest.ptr + end, rest.len - end};
    return line;
}

bool td_text_is_among(td_str word, const char *words) {
    for (td_str rest = td_str_of(words); rest.len;)
        if (td_str_eq(td_str_cut(&rest, ' '), word)) return true;
    return false;
}
