#include "base/json.h"

json_t *td_json_str(td_str text) {
    td_buf clean = {0};
    td_buf_add_utf8(&clean, text);
    json_t *string = json_stringn_nocheck(td_buf_str(&clean).ptr, clean.len);
    td_buf_fini(&clean);
    return string;
}

json_t *td_json_text(const char *text) {
    return td_json_str(td_str_of(text));
}

const char *td_json_get_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static int add_piece(const char *piece, size_t len, void *out) {
    td_buf_add(out, piece, len);
    return 0;
}

void td_json_write(td_buf *out, const json_t *value, size_t flags) {
    json_dump_callback(value, add_piece, out, flags | JSON_ENCODE_ANY);
}

/* From its opening quote. Returns the place after the closing one, or `end`. */
static const char *skip_string(const char *at, const char *end) {
    for (at++; at < end; at += *at == '\\' && at + 1 < end ? 2 : 1)
        if (*at == '"') return at + 1;
    return end;
}

json_t *td_json_skim_text(td_str text, const char *key) {
    enum { MAX_VALUE_BYTES = 4096 };
    long depth = 0;
    bool is_value = false, wanted = false;
    for (const char *at = text.ptr, *end = text.ptr + text.len; at < end;) {
        const char *start = at;
        at = *at == '"' ? skip_string(at, end) : at + 1;
        size_t len = (size_t)(at - start);
        depth += (*start == '{' || *start == '[') - (*start == '}' || *start == ']');
        if (depth != 1) continue;
        if (*start == ':' || *start == ',') is_value = *start == ':';
        if (*start != '"' || len < 2) continue;
        if (is_value && wanted)
            return len > MAX_VALUE_BYTES ? NULL : json_loadb(start, len, JSON_DECODE_ANY, NULL);
        wanted = !is_value && td_str_is((td_str){start + 1, len - 2}, key);
    }
    return NULL;
}

size_t td_json_skim_containers(td_str text) {
    size_t count = 0;
    for (const char *at = text.ptr, *end = text.ptr + text.len; at < end;) {
        count += *at == '{' || *at == '[';
        at = *at == '"' ? skip_string(at, end) : at + 1;
    }
    return count;
}
