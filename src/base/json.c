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
    while ((at = memchr(at + 1, '"', (size_t)(end - at - 1)))) {
        const char *escapes = at;
        while (escapes[-1] == '\\') escapes--;
        if ((at - escapes) % 2 == 0) return at + 1;
    }
    return end;
}

/* From its opening bracket. Those of the other kind nest within these, and need no counting. */
static const char *skip_container(const char *at, const char *end) {
    const char opener = *at, closer = opener == '{' ? '}' : ']';
    for (size_t depth = 0; at < end; at = *at == '"' ? skip_string(at, end) : at + 1) {
        depth += *at == opener;
        depth -= *at == closer;
        if (depth == 0) return at + 1;
    }
    return end;
}

static const char *skip_spaces(const char *at, const char *end) {
    while (at < end && (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n')) at++;
    return at;
}

static const char *skip_value(const char *at, const char *end) {
    if (*at == '"') return skip_string(at, end);
    if (*at == '{' || *at == '[') return skip_container(at, end);
    while (at < end && *at != ',' && *at != '}') at++;
    return at;
}

bool td_json_skim_next(td_str *object, td_pair *member) {
    if (!object->len) return false;
    const char *end = object->ptr + object->len, *at = skip_spaces(object->ptr, end);
    if (at == end || (*at != '{' && *at != ',')) return false;
    const char *key = skip_spaces(at + 1, end);
    if (key == end || *key != '"') return false;
    const char *key_end = skip_string(key, end);
    at = skip_spaces(key_end, end);
    if (at == end || *at != ':') return false;
    const char *value = skip_spaces(at + 1, end);
    if (value == end) return false;
    at = skip_value(value, end);
    *member = (td_pair){{key + 1, (size_t)(key_end - key) - 2},
                        td_str_trim((td_str){value, (size_t)(at - value)})};
    *object = (td_str){at, (size_t)(end - at)};
    return true;
}

td_str td_json_skim(td_str object, const char *key) {
    object = td_str_skip_bom(object);
    for (td_pair member; td_json_skim_next(&object, &member);)
        if (td_str_is(member.name, key)) return member.value;
    return TD_STR("");
}

bool td_json_skim_is_off(td_str value) {
    static const char *const spellings[] = {"", "null", "false", "0", "\"\""};
    for (size_t i = 0; i < TD_COUNT(spellings); i++)
        if (td_str_is(value, spellings[i])) return true;
    return false;
}

json_t *td_json_skim_text(td_str text, const char *key) {
    enum { MAX_VALUE_BYTES = 4096 };
    td_str value = td_json_skim(text, key);
    if (!value.len || value.ptr[0] != '"' || value.len > MAX_VALUE_BYTES) return NULL;
    return json_loadb(value.ptr, value.len, JSON_DECODE_ANY, NULL);
}

size_t td_json_skim_containers(td_str text) {
    size_t count = 0;
    for (const char *at = text.ptr, *end = text.ptr + text.len; at < end;) {
        count += *at == '{' || *at == '[';
        at = *at == '"' ? skip_string(at, end) : at + 1;
    }
    return count;
}

/* Makes a document of a piece that was cut off at a comma, by closing what is open there. */
static void close_piece(td_buf *piece, td_str openers) {
    bool in_array = openers.len && openers.ptr[openers.len - 1] == '[';
    /* The comma and a value too, or "[," would pass as "[]". */
    td_buf_add_str(piece, in_array ? TD_STR(",0") : TD_STR(",\"\":0"));
    while (openers.len) td_buf_add_char(piece, openers.ptr[--openers.len] == '[' ? ']' : '}');
}

/* What stands in for all that came before such a comma. */
static void open_piece(td_buf *piece, td_str openers) {
    for (size_t i = 0; i < openers.len; i++)
        td_buf_add_str(piece, openers.ptr[i] == '[' ? TD_STR("[") : TD_STR("{\"\":"));
    if (openers.len) td_buf_add_char(piece, '0');
}

/* Returns a comma within a container at least `least` bytes on, or else `end`. */
static const char *find_cut(const char *at, const char *end, ptrdiff_t least, td_buf *openers) {
    for (const char *start = at; at < end; at = *at == '"' ? skip_string(at, end) : at + 1) {
        if (*at == ',' && openers->len && at - start >= least) break;
        if (*at == '[' || *at == '{') td_buf_add_char(openers, *at);
        if ((*at == ']' || *at == '}') && openers->len) openers->len--;
    }
    return at;
}

/* jansson builds all that it reads, at up to 70 times its size, so it is given a piece at a time.
 */
bool td_json_check(td_str text, json_error_t *syntax) {
    enum { PIECE_BYTES = 64 * 1024 };
    td_buf openers = {0}, piece = {0};
    const char *at = text.len ? text.ptr : "", *start = at, *end = at + text.len;
    bool ok = true;
    do {
        piece.len = 0;
        open_piece(&piece, td_buf_str(&openers));
        ptrdiff_t offset = at - start - (ptrdiff_t)piece.len;
        const char *cut = find_cut(at, end, PIECE_BYTES, &openers);
        td_buf_add(&piece, at, (size_t)(cut - at));
        if (cut < end) close_piece(&piece, td_buf_str(&openers));
        json_t *value =
            json_loadb(td_buf_str(&piece).ptr, piece.len,
                       JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, syntax);
        ok = value != NULL;
        json_decref(value);
        syntax->position += (int)offset;
        at = cut;
    } while (ok && at < end);
    td_buf_fini(&openers);
    td_buf_fini(&piece);
    return ok;
}
