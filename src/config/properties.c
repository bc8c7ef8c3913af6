#include "config/properties.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/notes.h"
#include "base/text.h"

/* The length of the blank that starts `s`, or 0. Text from a web page brings no-break spaces. */
static size_t blank(td_str s) {
    if (s.len && (s.ptr[0] == ' ' || s.ptr[0] == '\t' || s.ptr[0] == '\f')) return 1;
    return td_text_odd_space(s);
}

static void skip(td_str *s, size_t count) {
    *s = td_str_after(*s, count);
}

static void skip_blanks(td_str *s) {
    for (size_t n; (n = blank(*s));) skip(s, n);
}

/* Without its indentation and its end. */
static td_str take_line(td_str *text) {
    skip_blanks(text);
    return td_text_take_line(text);
}

/* Drops the backslash that continues a line. Java reads one that blanks follow as an escaped blank
 * at the value's end, which nobody means, so those lines continue too. */
static bool continues(td_str *line) {
    td_str bare = td_text_trim(*line);
    size_t end = bare.len ? (size_t)(bare.ptr - line->ptr) + bare.len : 0, backslashes = 0;
    while (backslashes < end && line->ptr[end - 1 - backslashes] == '\\') backslashes++;
    if (backslashes % 2) line->len = end - 1;
    return backslashes % 2;
}

/* The JSON parser turns a run of \uXXXX into UTF-8, surrogate pairs included. */
static bool take_unicode(td_str *s, td_buf *out) {
    size_t len = 0;
    while (s->len - len >= 6 && s->ptr[len] == '\\' && s->ptr[len + 1] == 'u') len += 6;
    char *quoted = td_format("\"%.*s\"", (int)len, s->ptr);
    json_t *decoded = len ? json_loads(quoted, JSON_DECODE_ANY, NULL) : NULL;
    bool ok = decoded != NULL;
    td_buf_add_str(out, td_str_of(json_string_value(decoded)));
    json_decref(decoded);
    free(quoted);
    skip(s, len);
    return ok;
}

/* `*lost` is set if a backslash goes that was more likely a path's or a pattern's. */
static bool take_unescaped(td_str *s, bool is_key, td_buf *out, bool *lost) {
    static const char letters[] = "tnrf", meanings[] = "\t\n\r\f";
    while (s->len) {
        char c = s->ptr[0];
        if (is_key && (c == '=' || c == ':' || blank(*s))) break;
        if (c == '\\' && s->len > 1) {
            if (s->ptr[1] == 'u') {
                if (!take_unicode(s, out)) return false;
                continue;
            }
            skip(s, 1);
            const char *letter = memchr(letters, s->ptr[0], sizeof letters - 1);
            c = *(letter ? &meanings[letter - letters] : s->ptr);
            *lost |= !letter && (isalnum((unsigned char)c) || c == '.');
        }
        td_buf_add_char(out, c);
        skip(s, 1);
    }
    return true;
}

static bool add_entry(json_t *entries, td_str line, td_buf *notes, td_error *err) {
    td_buf key = {0}, value = {0};
    bool lost = false, ok = take_unescaped(&line, true, &key, &lost);
    skip_blanks(&line);
    if (line.len && (line.ptr[0] == '=' || line.ptr[0] == ':')) skip(&line, 1);
    skip_blanks(&line);
    ok = ok && take_unescaped(&line, false, &value, &lost);
    if (ok) {
        const char *name = td_buf_cstr(&key);
        json_t *text = td_json_str(td_buf_str(&value)), *earlier = json_object_get(entries, name);
        if (earlier && !json_equal(earlier, text))
            td_note(notes, "%.100s is set twice, and only the last counts; remove one", name);
        if (lost)
            td_note(notes, "%.100s loses a backslash; write it as \\\\, or a path with /", name);
        json_object_set_new_nocheck(entries, name, text);
    } else {
        td_fail(err, TD_INVALID,
                "'%s' has a \\u that four hex digits do not follow; write a backslash as \\\\",
                td_buf_cstr(&key));
    }
    td_buf_fini(&key);
    td_buf_fini(&value);
    return ok;
}

static json_t *parse(td_str text, td_buf *notes, td_error *err) {
    json_t *entries = json_object();
    td_buf joined = {0};
    bool ok = true;
    while (ok && text.len) {
        td_str line = take_line(&text);
        if (line.len == 0 || line.ptr[0] == '#' || line.ptr[0] == '!') continue;
        joined.len = 0;
        for (; continues(&line); line = take_line(&text)) td_buf_add_str(&joined, line);
        td_buf_add_str(&joined, line);
        ok = add_entry(entries, td_buf_str(&joined), notes, err);
    }
    td_buf_fini(&joined);
    if (ok) return entries;
    json_decref(entries);
    return NULL;
}

json_t *td_properties_parse(td_str text, td_error *err) {
    return parse(text, NULL, err);
}

json_t *td_properties_read(const char *path, td_error *err) {
    td_buf text = {0}, notes = {0};
    bool read = td_read_text(path, &text, err);
    json_t *entries = read ? parse(td_buf_str(&text), &notes, err) : NULL;
    if (read && !entries) td_error_prefix(err, "%s: ", path);
    td_notes_log(&notes, path);
    td_buf_fini(&notes);
    td_buf_fini(&text);
    return entries;
}

/* JSON's escapes are those of a properties file, but for \b. */
void td_properties_write(td_buf *out, const char *key, const char *value) {
    td_buf quoted = {0};
    json_t *string = td_json_text(value);
    td_json_write(&quoted, string, JSON_ENSURE_ASCII);
    /* A reader skips blanks before the value, and takes "\ " at a line's end to continue it. */
    bool starts_blank = quoted.ptr[1] == ' ';
    td_buf_printf(out, "%s=%s", key, starts_blank ? "\\u0020" : "");
    for (size_t i = starts_blank ? 2 : 1; i + 1 < quoted.len; i++) {
        const char *c = quoted.ptr + i;
        if (*c != '\\') {
            td_buf_add_char(out, *c);
            continue;
        }
        td_buf_add_str(out, c[1] == '"'   ? TD_STR("\"")
                            : c[1] == 'b' ? TD_STR("\\u0008")
                                          : (td_str){c, 2});
        i++;
    }
    td_buf_add_char(out, '\n');
    json_decref(string);
    td_buf_fini(&quoted);
}
