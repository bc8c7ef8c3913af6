#include "base/json_load.h"

#include "base/log.h"
#include "base/sniff.h"
#include "base/text.h"

static bool opens_word(char c) {
    return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/* What is wrong with a token that starts `s`, outside any string. `last` is the byte before it,
 * white space aside. */
static const char *slip_at(td_str s, char last, const json_error_t *syntax) {
    char c = s.ptr[0];
    if (td_text_curly_quote(s)) return "a curly quote; type a straight \" instead";
    if (td_text_odd_space(s)) return "a no-break or invisible space; type a plain one instead";
    if (c == '/' || c == '#') return "JSON has no comments; remove it";
    if (c == '`') return "Markdown's ```; remove those lines";
    if (c == '\'')
        return "a single quote; JSON needs \", and cmd.exe keeps the ' round an argument";
    if (last == ',' && (c == '}' || c == ']')) return "a comma after the last item; remove it";
    /* Python's json module writes the first two, and its print the others. */
    if (strstr(syntax->text, "'NaN'") || strstr(syntax->text, "'Infinity'"))
        return "send it as a string, in quotes";
    if (strstr(syntax->text, "'True'") || strstr(syntax->text, "'False'") ||
        strstr(syntax->text, "'None'"))
        return "write true, false or null";
    if (last == '{' && opens_word(c))
        return "a name needs double quotes; if a shell removed them, send a file";
    return NULL;
}

/* jansson stops at the end of the first bad token, so the first slip up to there is the cause. */
static const char *find_slip(td_str text, const json_error_t *syntax) {
    size_t end = TD_MIN(text.len, (size_t)syntax->position + 1);
    char last = '\0';
    bool in_string = false;
    for (size_t i = 0; i < end; i++) {
        td_str rest = {text.ptr + i, text.len - i};
        char c = rest.ptr[0];
        const char *slip = in_string ? NULL : slip_at(rest, last, syntax);
        if (slip) return slip;
        if (c == '"') in_string = !in_string;
        if (c == '\\') i++;
        if (c > ' ') last = c;
    }
    if (strstr(syntax->text, "invalid escape"))
        return "write a backslash as \\\\, or a path with /";
    return json_error_code(syntax) == json_error_invalid_utf8 ? "save it as UTF-8" : NULL;
}

static json_t *explain(td_str text, const json_error_t *syntax, td_error *err) {
    const char *verdict = td_sniff(text, TD_SNIFF_ALL), *slip = find_slip(text, syntax);
    bool has_wide_start = text.len >= 4 && !text.ptr[0] != !text.ptr[1] &&
                          !text.ptr[0] == !text.ptr[2] && !text.ptr[1] == !text.ptr[3];
    if (td_str_trim(text).len == 0) {
        td_fail(err, TD_INVALID, "it is empty");
    } else if (verdict) {
        td_fail(err, TD_INVALID, "it %s", verdict);
    } else if (td_text_is_wide(text) || has_wide_start) {
        td_fail(err, TD_INVALID, "it is UTF-16, as PowerShell's > writes; save it as UTF-8");
    } else if (json_error_code(syntax) == json_error_stack_overflow) {
        td_fail(err, TD_INVALID, "line %d, column %d: it is nested past the limit of %d levels",
                syntax->line, syntax->column, JSON_PARSER_MAX_DEPTH);
    } else {
        td_fail(err, TD_INVALID, "line %d, column %d: %s%s%s%s", syntax->line, syntax->column,
                syntax->text, slip ? " (" : "", slip ? slip : "", slip ? ")" : "");
    }
    return NULL;
}

json_t *td_json_load(td_str text, size_t flags, td_error *err) {
    text = td_str_skip_bom(text.len ? text : TD_STR(""));
    json_error_t syntax;
    json_t *value = json_loadb(text.ptr, text.len, flags, &syntax);
    return value ? value : explain(text, &syntax, err);
}

json_t *td_json_load_named(td_str text, size_t flags, const char *name, td_error *err) {
    json_error_t syntax;
    json_t *value = json_loadb(text.ptr, text.len, flags | JSON_REJECT_DUPLICATES, &syntax);
    if (value) return value;
    if (json_error_code(&syntax) == json_error_duplicate_key)
        td_log(TD_WARN, "In %s, line %d repeats a key, and only the last counts; remove one (%s)",
               name, syntax.line, syntax.text);
    return td_json_load(text, flags, err);
}
