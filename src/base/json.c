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
