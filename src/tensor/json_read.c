#include "tensor/json_read.h"

#include <inttypes.h>
#include <math.h>
#include <nettle/base64.h>

#include "base/json_load.h"
#include "base/text.h"

/* Texts up to this size are parsed again after a failure, to find its place. */
enum { MAX_DIAGNOSED_BYTES = 1024 * 1024 };

const char *td_json_kind_name(td_json_kind kind) {
    static const char *const NAMES[] = {
        [TD_JSON_NULL] = "null",       [TD_JSON_BOOL] = "a boolean", [TD_JSON_NUMBER] = "a number",
        [TD_JSON_STRING] = "a string", [TD_JSON_ARRAY] = "an array", [TD_JSON_OBJECT] = "an object",
    };
    return NAMES[kind];
}

/* simdjson does not say where a text goes wrong; jansson, far slower, does. */
static bool diagnose(td_str text, const char *problem, td_error *err) {
    bool is_too_deep = strcmp(problem, TD_JSON_TOO_DEEP) == 0; /* jansson's limit is another */
    if (!is_too_deep && (text.len <= MAX_DIAGNOSED_BYTES || td_text_is_wide(text))) {
        json_t *doc = td_json_load(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, err);
        if (!doc) return false;
        json_decref(doc);
    }
    return td_fail(err, TD_INVALID, "%s", problem);
}

bool td_json_read(td_json_reader *reader, td_str text, td_json *root, td_error *err) {
    text = td_str_skip_bom(text);
    reader->text_bytes = text.len;
    const char *problem = td_json_parse(reader->parser, text, root);
    return !problem || diagnose(text, problem, err);
}

td_str td_json_b64(const td_json *value) {
    td_json rest = *value, text, another;
    td_str name;
    bool is = value->kind == TD_JSON_OBJECT && td_json_take_field(&rest, &name, &text) &&
              td_str_is(name, "b64") && text.kind == TD_JSON_STRING &&
              !td_json_take_field(&rest, &name, &another);
    return is ? text.string : (td_str){0};
}

bool td_json_read_bytes(const td_json *value, td_arena *arena, td_str *bytes) {
    if (value->kind == TD_JSON_STRING) {
        *bytes = td_arena_copy(arena, value->string);
        return true;
    }
    td_str text = td_json_b64(value);
    if (!text.ptr) return false;
    size_t len = BASE64_DECODE_LENGTH(text.len);
    char *to = td_arena_alloc(arena, len + 1);
    struct base64_decode_ctx state;
    base64_decode_init(&state);
    if (!base64_decode_update(&state, &len, (uint8_t *)to, text.len, text.ptr)) return false;
    to[len] = '\0';
    *bytes = (td_str){to, len};
    return base64_decode_final(&state);
}

typedef struct {
    td_tensor *tensor;
    td_dtype_family family;
    void *data;
    size_t next;
    td_arena *arena;
    td_error *err;
} filler;

/* JSON has no numbers for these, so they travel as strings, both ways. */
static bool read_special(td_str text, td_number *number) {
    static const struct {
        const char *text;
        double value;
    } SPECIALS[] = {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};
    for (size_t i = 0; i < TD_COUNT(SPECIALS); i++) {
        if (!td_str_is(text, SPECIALS[i].text)) continue;
        *number = (td_number){.kind = TD_NUMBER_REAL, .real = SPECIALS[i].value};
        return true;
    }
    return false;
}

static bool fill_element(filler *f, const td_json *value) {
    size_t at = f->next++;
    td_number number;
    if (value->kind == TD_JSON_NUMBER && f->family != TD_FAMILY_BYTES)
        return td_tensor_store(f->tensor, f->data, at, value->number, f->err);
    if (value->kind == TD_JSON_BOOL && f->family == TD_FAMILY_BOOL) {
        ((unsigned char *)f->data)[at] = value->flag;
        return true;
    }
    td_str copy;
    if (f->family == TD_FAMILY_BYTES && td_json_read_bytes(value, f->arena, &copy)) {
        ((td_plugin_bytes *)f->data)[at] = (td_plugin_bytes){copy.ptr, copy.len};
        return true;
    }
    if (value->kind == TD_JSON_STRING && f->family == TD_FAMILY_FLOAT &&
        read_special(value->string, &number))
        return td_tensor_store(f->tensor, f->data, at, number, f->err);
    const char *kind = td_json_kind_name(value->kind);
    if (td_json_b64(value).ptr) kind = f->family == TD_FAMILY_BYTES ? "not valid base64" : "bytes";
    if (f->tensor->rank == 0) return td_fail(f->err, TD_INVALID, "it is %s", kind);
    return td_fail(f->err, TD_INVALID, "element %s is %s",
                   td_tensor_place(f->tensor, f->tensor->rank, at).text, kind);
}

/* Most tensors are rows of plain FP32 numbers, which need none of the checks above. */
static size_t fill_floats(filler *f, td_json *row, size_t most) {
    if (f->tensor->dtype != TD_FP32 || most == 0) return 0;
    size_t count = td_json_take_floats(row, (float *)f->data + f->next, most);
    f->next += count;
    return count;
}

static bool ragged(filler *f, const td_json *value, int depth, size_t ordinal) {
    td_shape_text place = td_tensor_place(f->tensor, depth, ordinal);
    int64_t wanted = f->tensor->shape[depth];
    if (value->kind != TD_JSON_ARRAY)
        return td_fail(f->err, TD_INVALID, "it is ragged: %s is %s, not an array of %" PRId64,
                       place.text, td_json_kind_name(value->kind), wanted);
    return td_fail(f->err, TD_INVALID, "it is ragged: %s has length %zu, not %" PRId64, place.text,
                   td_json_length(value), wanted);
}

/* `value` is the `ordinal`th of the items that lie `depth` arrays deep. */
static bool fill_nested(filler *f, const td_json *value, int depth, size_t ordinal) {
    if (depth == f->tensor->rank) return fill_element(f, value);
    if (value->kind != TD_JSON_ARRAY) return ragged(f, value, depth, ordinal);
    size_t size = (size_t)f->tensor->shape[depth];
    bool innermost = depth + 1 == f->tensor->rank;
    td_json rest = *value, item;
    size_t count = innermost ? fill_floats(f, &rest, size) : 0;
    for (; td_json_take_item(&rest, &item); count++) {
        if (count == size) return ragged(f, value, depth, ordinal);
        if (innermost ? !fill_element(f, &item)
                      : !fill_nested(f, &item, depth + 1, ordinal * size + count))
            return false;
    }
    return count == size || ragged(f, value, depth, ordinal);
}

static filler begin_filling(td_json_reader *reader, td_tensor *t, td_error *err) {
    return (filler){.tensor = t,
                    .family = td_dtype_about(t->dtype)->family,
                    .data = td_tensor_allocate(t, reader->arena),
                    .arena = reader->arena,
                    .err = err};
}

/* Adds the dimensions that the first item at each depth implies. */
static bool infer_shape(const td_json *value, td_tensor *t, td_error *err) {
    td_json level = *value, first;
    for (; level.kind == TD_JSON_ARRAY; level = first) {
        if (!td_tensor_add_dimension(t, (int64_t)td_json_length(&level), err)) return false;
        if (!td_json_take_item(&level, &first)) break;
    }
    return td_tensor_check_shape(t, err);
}

/* Before allocating: a long first row must not stand for rows that are not there. */
static bool check_count(const td_json_reader *reader, const td_tensor *t, td_error *err) {
    return td_tensor_count(t) <= reader->text_bytes ||
           td_fail(err, TD_INVALID, "it is ragged: it starts as %s and has too few elements",
                   td_shape_text_of(t->shape, t->rank).text);
}

static bool fill(td_json_reader *reader, const td_json *value, td_tensor *t, td_error *err) {
    if (!check_count(reader, t, err)) return false;
    filler f = begin_filling(reader, t, err);
    return fill_nested(&f, value, 0, 0);
}

/* An element that does not suit the result is left for `fill` to name. */
static td_dtype infer_type(const td_json *value) {
    td_number special;
    if (value->kind == TD_JSON_BOOL) return TD_BOOL;
    if (value->kind == TD_JSON_NUMBER && value->number.kind != TD_NUMBER_REAL) return TD_INT64;
    if (value->kind == TD_JSON_STRING && !read_special(value->string, &special)) return TD_BYTES;
    if (td_json_b64(value).ptr) return TD_BYTES;
    td_json rest = *value, item;
    if (value->kind != TD_JSON_ARRAY || !td_json_take_item(&rest, &item)) return TD_FP32;
    td_dtype dtype = infer_type(&item);
    while (dtype == TD_INT64 && td_json_take_item(&rest, &item))
        if (infer_type(&item) == TD_FP32) dtype = TD_FP32;
    return dtype;
}

bool td_json_read_nested(td_json_reader *reader, const td_json *value, td_tensor *t,
                         td_error *err) {
    if (t->dtype == TD_ANY_TYPE) t->dtype = infer_type(value);
    t->rank = 0;
    return infer_shape(value, t, err) && fill(reader, value, t, err);
}

bool td_json_read_rows(td_json_reader *reader, const td_json *rows, size_t count, td_tensor *t,
                       td_error *err) {
    if (t->dtype == TD_ANY_TYPE) {
        t->dtype = infer_type(&rows[0]);
        for (size_t i = 1; t->dtype == TD_INT64 && i < count; i++)
            if (infer_type(&rows[i]) == TD_FP32) t->dtype = TD_FP32;
    }
    t->rank = 1;
    t->shape[0] = (int64_t)count;
    if (!infer_shape(&rows[0], t, err) || !check_count(reader, t, err)) return false;
    filler f = begin_filling(reader, t, err);
    for (size_t i = 0; i < count; i++)
        if (!fill_nested(&f, &rows[i], 1, i)) return false;
    return true;
}

bool td_json_read_shaped(td_json_reader *reader, const td_json *value, td_tensor *t,
                         td_error *err) {
    td_tensor found = td_tensor_of(t->dtype);
    if (!infer_shape(value, &found, err)) return false;
    if (td_tensor_same_shape(&found, t, 0)) return fill(reader, value, t, err);
    if (found.rank != 1 || td_tensor_count(&found) != td_tensor_count(t))
        return td_fail(err, TD_INVALID,
                       "its \"data\" has shape %s, and its \"shape\" %s needs %zu elements",
                       td_shape_text_of(found.shape, found.rank).text,
                       td_shape_text_of(t->shape, t->rank).text, td_tensor_count(t));
    filler f = begin_filling(reader, t, err);
    td_json rest = *value;
    fill_floats(&f, &rest, td_tensor_count(t));
    for (td_json item; td_json_take_item(&rest, &item);)
        if (!fill_element(&f, &item)) return false;
    return true;
}
