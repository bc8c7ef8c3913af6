/* A file is the magic, a version, a header's length, the header and the elements. The header is a
 * Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#include "tensor/npy.h"

#include <ctype.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, MAX_HEADER_BYTES = 64 * 1024 };

typedef struct {
    td_str descr, data;
    td_dtype dtype;
    size_t item_bytes;
    bool big_endian, fortran_order;
    bool utf32; /* strings of code points, not of bytes */
} npy_layout;

bool td_npy_sniff(td_str file) {
    return file.len >= MAGIC_BYTES && memcmp(file.ptr, MAGIC, MAGIC_BYTES) == 0;
}

static bool damaged(td_error *err) {
    return td_fail(err, TD_INVALID,
                   "its .npy header is damaged (with curl, send it by --data-binary, not -d)");
}

static bool split(td_str file, td_str *header, td_str *data, td_error *err) {
    if (file.len < MAGIC_BYTES + 6) return damaged(err);
    int major = (unsigned char)file.ptr[MAGIC_BYTES];
    if (major < 1 || major > 3)
        return td_fail(err, TD_INVALID, "it is a .npy file of version %d, not 1 to 3", major);
    uint32_t header_bytes = 0;
    size_t length_bytes = major == 1 ? 2 : 4;
    memcpy(&header_bytes, file.ptr + MAGIC_BYTES + 2, length_bytes);
    td_str rest = td_str_after(file, MAGIC_BYTES + 2 + length_bytes);
    if (file.ptr[MAGIC_BYTES + 1] || header_bytes > TD_MIN(rest.len, (size_t)MAX_HEADER_BYTES))
        return damaged(err);
    *header = (td_str){rest.ptr, header_bytes};
    *data = td_str_after(rest, header_bytes);
    return true;
}

static bool take(td_str *s, const char *token) {
    *s = td_str_trim(*s);
    if (!td_str_starts_i(*s, token)) return false;
    *s = td_str_after(*s, strlen(token));
    return true;
}

static bool take_quoted(td_str *s, td_str *text) {
    if (!take(s, "'") && !take(s, "\"")) return false;
    *text = td_str_cut(s, s->ptr[-1]);
    return true;
}

static bool take_shape(td_str *s, td_tensor *t, td_error *err) {
    if (!take(s, "(")) return damaged(err);
    td_str sizes = td_str_trim(td_str_cut(s, ')'));
    for (t->rank = 0; sizes.len;) {
        int64_t size;
        if (!td_str_to_int(td_str_trim(td_str_cut(&sizes, ',')), &size)) return damaged(err);
        if (!td_tensor_add_dimension(t, size, err)) return false;
    }
    return td_tensor_check_shape(t, err);
}

static bool parse_header(td_str header, npy_layout *layout, td_tensor *t, td_error *err) {
    bool has_shape = false;
    if (!take(&header, "{")) return damaged(err);
    while (!take(&header, "}")) {
        td_str key;
        if (!take_quoted(&header, &key) || !take(&header, ":")) return damaged(err);
        if (td_str_is(key, "shape")) {
            if (!take_shape(&header, t, err)) return false;
            has_shape = true;
        } else if (td_str_is(key, "fortran_order")) {
            layout->fortran_order = take(&header, "True");
            if (!layout->fortran_order && !take(&header, "False")) return damaged(err);
        } else if (td_str_is(key, "descr") && take(&header, "[")) {
            return td_fail(err, TD_INVALID, "it is a structured array");
        } else if (!td_str_is(key, "descr") || !take_quoted(&header, &layout->descr)) {
            return damaged(err);
        }
        take(&header, ",");
    }
    return (has_shape && layout->descr.len >= 2) || damaged(err);
}

static bool wrong_type(const npy_layout *layout, td_error *err) {
    return td_fail(err, TD_INVALID, "its NumPy type is '%.*s'",
                   (int)TD_MIN(layout->descr.len, (size_t)32), layout->descr.ptr);
}

/* A byte order, a letter for the kind, and a size. */
static bool parse_descr(npy_layout *layout, td_error *err) {
    static const struct {
        char letter;
        td_dtype_family family;
    } KINDS[] = {{'b', TD_FAMILY_BOOL},  {'u', TD_FAMILY_UNSIGNED}, {'i', TD_FAMILY_SIGNED},
                 {'f', TD_FAMILY_FLOAT}, {'S', TD_FAMILY_BYTES},    {'U', TD_FAMILY_BYTES}};
    td_str descr = layout->descr;
    layout->big_endian = descr.ptr[0] == '>';
    if (!isalpha((unsigned char)descr.ptr[0])) descr = td_str_after(descr, 1);
    char letter = descr.ptr[0];
    if (letter == 'O')
        return td_fail(err, TD_INVALID,
                       "it holds pickled objects, which are never loaded; use astype() first");
    int64_t size;
    if (!td_str_to_int(td_str_after(descr, 1), &size) || size < 1 || size > INT32_MAX)
        return wrong_type(layout, err);
    layout->utf32 = letter == 'U';
    layout->item_bytes = (size_t)size * (layout->utf32 ? 4 : 1);
    for (size_t i = 0; i < TD_COUNT(KINDS); i++) {
        if (KINDS[i].letter != letter) continue;
        size_t bytes = KINDS[i].family == TD_FAMILY_BYTES ? sizeof(td_plugin_bytes) : (size_t)size;
        if (td_dtype_find(KINDS[i].family, bytes, &layout->dtype)) return true;
    }
    return wrong_type(layout, err);
}

/* Where the file keeps the element that is `at`th in row-major order. */
static const char *item_at(const npy_layout *layout, const td_tensor *t, size_t at) {
    size_t index = at;
    if (layout->fortran_order) {
        index = 0;
        for (int d = t->rank - 1; d >= 0; d--) {
            size_t size = (size_t)t->shape[d];
            index = index * size + at % size;
            at /= size;
        }
    }
    return layout->data.ptr + index * layout->item_bytes;
}

static td_number load(const char *item, td_dtype dtype, size_t bytes, bool big_endian) {
    if (!big_endian) return td_dtype_load(dtype, item);
    char swapped[sizeof(uint64_t)];
    for (size_t i = 0; i < bytes; i++) swapped[i] = item[bytes - 1 - i];
    return td_dtype_load(dtype, swapped);
}

static size_t put_utf8(char *to, uint64_t code) {
    static const unsigned char LEADS[] = {0, 0x00, 0xC0, 0xE0, 0xF0};
    size_t len = 1 + (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = len - 1; i > 0; i--, code >>= 6) to[i] = (char)(0x80 | (code & 0x3F));
    to[0] = (char)(LEADS[len] | code);
    return len;
}

static bool read_string(const npy_layout *layout, const char *item, td_arena *arena,
                        td_plugin_bytes *string) {
    *string = (td_plugin_bytes){item, layout->item_bytes};
    if (layout->utf32) {
        char *text = td_arena_alloc(arena, layout->item_bytes);
        *string = (td_plugin_bytes){text, 0};
        for (size_t at = 0; at < layout->item_bytes; at += 4) {
            uint64_t code = load(item + at, TD_UINT32, 4, layout->big_endian).u;
            if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return false;
            string->len += put_utf8(text + string->len, code);
        }
    }
    /* NumPy pads each string to the longest with NULs. */
    while (string->len && !string->ptr[string->len - 1]) string->len--;
    return true;
}

static bool convert(const npy_layout *layout, td_tensor *t, td_arena *arena, td_error *err) {
    void *data = td_tensor_allocate(t, arena);
    for (size_t at = 0, count = td_tensor_count(t); at < count; at++) {
        const char *item = item_at(layout, t, at);
        if (t->dtype != TD_BYTES) {
            td_number number = load(item, layout->dtype, layout->item_bytes, layout->big_endian);
            if (!td_tensor_store(t, data, at, number, err)) return false;
        } else if (!read_string(layout, item, arena, (td_plugin_bytes *)data + at)) {
            return td_fail(err, TD_INVALID, "element %s is not Unicode",
                           td_tensor_place(t, t->rank, at).text);
        }
    }
    return true;
}

bool td_npy_read(td_str file, td_tensor *t, td_arena *arena, td_error *err) {
    npy_layout layout = {.descr = TD_STR("")};
    td_str header = TD_STR("");
    if (!split(file, &header, &layout.data, err) || !parse_header(header, &layout, t, err) ||
        !parse_descr(&layout, err))
        return false;
    if (t->dtype == TD_ANY_TYPE) t->dtype = layout.dtype;
    if ((layout.dtype == TD_BYTES) != (t->dtype == TD_BYTES)) return wrong_type(&layout, err);
    size_t needed = td_tensor_count(t) * layout.item_bytes; /* under 2^28 times 2^33 */
    if (layout.data.len != needed)
        return td_fail(err, TD_INVALID,
                       "it has %zu bytes of data, and its .npy header's shape %s needs %zu",
                       layout.data.len, td_shape_text_of(t->shape, t->rank).text, needed);
    bool as_it_lies = layout.dtype == t->dtype && t->dtype != TD_BYTES && !layout.big_endian &&
                      !layout.fortran_order;
    return as_it_lies ? td_tensor_adopt(t, layout.data.ptr, arena, err)
                      : convert(&layout, t, arena, err);
}
