#include "config/properties.h"

#include <stdlib.h>

#include "base/fs.h"
#include "base/json.h"

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\f';
}

static void skip(td_str *s, size_t count) {
    *s = (td_str){s->ptr + count, s->len - count};
}

static void skip_blanks(td_str *s) {
    while (s->len && is_blank(s->ptr[0])) skip(s, 1);
}

/* Without its indentation and its end, which is LF, CRLF or CR. */
static td_str take_line(td_str *text) {
    skip_blanks(text);
    td_str line = {text->ptr, 0};
    while (line.len < text->len && line.ptr[line.len] != '\n' && line.ptr[line.len] != '\r')
        line.len++;
    skip(text, line.len);
    if (text->len) skip(text, td_str_starts_i(*text, "\r\n") ? 2 : 1);
    return line;
}

/* Drops the backslash that continues a line. Java reads one that blanks follow as an escaped blank
 * at the value's end, which nobody means, so those lines continue too. */
static bool continues(td_str *line) {
    size_t end = line->len, backslashes = 0;
    while (end && is_blank(line->ptr[end - 1])) end--;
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

static bool take_unescaped(td_str *s, bool is_key, td_buf *out) {
    static const char letters[] = "tnrf", meanings[] = "\t\n\r\f";
    while (s->len) {
        char c = s->ptr[0];
        if (is_key && (c == '=' || c == ':' || is_blank(c))) break;
        if (c == '\\' && s->len > 1) {
            if (s->ptr[1] == 'u') {
                if (!take_unicode(s, out)) return false;
                continue;
            }
            skip(s, 1);
            const char *letter = memchr(letters, s->ptr[0], sizeof letters - 1);
            c = *(letter ? &meanings[letter - letters] : s->ptr);
        }
        td_buf_add_char(out, c);
        skip(s, 1);
    }
    return true;
}

static bool add_entry(json_t *entries, td_str line, td_error *err) {
    td_buf key = {0}, value = {0};
    bool ok = take_unescaped(&line, true, &key);
    skip_blanks(&line);
    if (line.len && (line.ptr[0] == '=' || line.ptr[0] == ':')) skip(&line, 1);
    skip_blanks(&line);
    ok = ok && take_unescaped(&line, false, &value);
    if (ok) {
        json_object_set_new_nocheck(entries, td_buf_cstr(&key), td_json_str(td_buf_str(&value)));
    } else {
        td_fail(err, TD_INVALID,
                "'%s' has a \\u that four hex digits do not follow; write a backslash as \\\\",
                td_buf_cstr(&key));
    }
    td_buf_fini(&key);
    td_buf_fini(&value);
    return ok;
}

json_t *td_properties_parse(td_str text, td_error *err) {
    json_t *entries = json_object();
    td_buf joined = {0};
    bool ok = true;
    while (ok && text.len) {
        td_str line = take_line(&text);
        if (line.len == 0 || line.ptr[0] == '#' || line.ptr[0] == '!') continue;
        joined.len = 0;
        for (; continues(&line); line = take_line(&text)) td_buf_add_str(&joined, line);
        td_buf_add_str(&joined, line);
        ok = add_entry(entries, td_buf_str(&joined), err);
    }
    td_buf_fini(&joined);
    if (ok) return entries;
    json_decref(entries);
    return NULL;
}

json_t *td_properties_read(const char *path, td_error *err) {
    td_buf text = {0};
    bool read = td_read_text(path, &text, err);
    json_t *entries = read ? td_properties_parse(td_buf_str(&text), err) : NULL;
    if (read && !entries) td_error_prefix(err, "%s: ", path);
    td_buf_fini(&text);
    return entries;
}

/* JSON's escapes are those of a properties file, but for \b. */
void td_properties_write(td_buf *out, const char *key, const char *value) {
    td_buf quoted = {0};
    json_t *string = td_json_text(value);
    td_json_write(&quoted, string, JSON_ENSURE_ASCII);
    td_buf_printf(out, "%s=", key);
    for (size_t i = 1; i + 1 < quoted.len; i++) {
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
