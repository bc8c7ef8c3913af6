#include "api/grpc_contents.h"

#include <gnutls/gnutls.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "grpc/message.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the binary form is memory's");

typedef enum { BOOLEAN, SIGNED, UNSIGNED, REAL, BYTES } family;

typedef struct {
    const char *datatype, *field;
    family family;
    size_t field_bytes, binary_bytes; /* of one element */
} layout;

/* FP16 and BF16 have no field. */
static const layout layouts[] = {
    {"FP32", "fp32_contents", REAL, 4, 4},
    {"FP64", "fp64_contents", REAL, 8, 8},
    {"INT8", "int_contents", SIGNED, 4, 1},
    {"INT16", "int_contents", SIGNED, 4, 2},
    {"INT32", "int_contents", SIGNED, 4, 4},
    {"INT64", "int64_contents", SIGNED, 8, 8},
    {"UINT8", "uint_contents", UNSIGNED, 4, 1},
    {"UINT16", "uint_contents", UNSIGNED, 4, 2},
    {"UINT32", "uint_contents", UNSIGNED, 4, 4},
    {"UINT64", "uint64_contents", UNSIGNED, 8, 8},
    {"BOOL", "bool_contents", BOOLEAN, sizeof(protobuf_c_boolean), 1},
    {"BYTES", "bytes_contents", BYTES, sizeof(ProtobufCBinaryData), 0},
};

typedef struct {
    const layout *layout;
    size_t *count;
    char **items;
} list;

static size_t *count_of(const td_contents *contents, const ProtobufCFieldDescriptor *field) {
    return (size_t *)(void *)((char *)contents + field->quantifier_offset);
}

static bool find_list(const td_contents *contents, const char *datatype, list *l, td_error *err) {
    static const td_contents none = INFERENCE__INFER_TENSOR_CONTENTS__INIT;
    const ProtobufCMessageDescriptor *type = &inference__infer_tensor_contents__descriptor;
    if (!contents) contents = &none;
    const layout *found = layouts;
    while (found < layouts + TD_COUNT(layouts) && strcmp(found->datatype, datatype) != 0) found++;
    if (found == layouts + TD_COUNT(layouts)) {
        td_fail(err, TD_INVALID, "its datatype '%.40s' has no typed contents. Use raw contents",
                datatype);
        return false;
    }
    const ProtobufCFieldDescriptor *own =
        protobuf_c_message_descriptor_get_field_by_name(type, found->field);
    *l = (list){found, count_of(contents, own), (char **)(void *)((char *)contents + own->offset)};
    for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++)
        if (f != own && *count_of(contents, f))
            return td_fail(err, TD_INVALID, "it has %s, but %s belongs in %s", f->name, datatype,
                           own->name);
    return true;
}

static const void *item_of(const list *l, size_t i) {
    return *l->items + i * l->layout->field_bytes;
}

static bool add_narrowed(const list *l, td_buf *out, td_error *err) {
    const layout *t = l->layout;
    int64_t span = INT64_C(1) << 8 * t->binary_bytes, least = t->family == SIGNED ? -span / 2 : 0;
    td_buf_reserve(out, *l->count * t->binary_bytes);
    for (size_t i = 0; i < *l->count; i++) {
        int32_t bits = *(const int32_t *)item_of(l, i);
        int64_t value = t->family == SIGNED ? (int64_t)bits : (int64_t)(uint32_t)bits;
        if (value < least || value >= least + span)
            return td_fail(err, TD_INVALID, "its element %zu is %" PRId64 ", which is no %s", i,
                           value, t->datatype);
        td_buf_add(out, &bits, t->binary_bytes);
    }
    return true;
}

bool td_contents_to_binary(const td_contents *contents, const char *datatype, td_buf *out,
                           td_error *err) {
    list l;
    if (!find_list(contents, datatype, &l, err)) return false;
    if (l.layout->field_bytes == l.layout->binary_bytes) {
        td_buf_add(out, *l.items, *l.count * l.layout->field_bytes);
        return true;
    }
    if (l.layout->family != BYTES) return add_narrowed(&l, out, err);
    for (size_t i = 0; i < *l.count; i++) {
        const ProtobufCBinaryData *item = item_of(&l, i);
        uint32_t len = (uint32_t)item->len;
        td_buf_add(out, &len, sizeof len);
        td_buf_add(out, item->data, item->len);
    }
    return true;
}

static void add_base64(td_buf *out, const ProtobufCBinaryData *bytes) {
    gnutls_datum_t text = {0};
    if (bytes->len)
        gnutls_base64_encode2(&(gnutls_datum_t){bytes->data, (unsigned)bytes->len}, &text);
    td_buf_add_char(out, '"');
    td_buf_add(out, text.data, text.size);
    td_buf_add_char(out, '"');
    gnutls_free(text.data);
}

/* With the fewest digits that read back the same, and a point, so that Python gets what the caller
 * wrote. */
static void add_real(td_buf *out, double value, bool is_single) {
    if (!isfinite(value)) {
        td_buf_add_str(out, td_str_of(isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity"));
        return;
    }
    char text[32];
    for (int digits = is_single ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if ((is_single ? (double)strtof(text, NULL) : strtod(text, NULL)) == value) break;
    }
    td_buf_add_str(out, td_str_of(text));
    if (!strpbrk(text, ".e")) td_buf_add_str(out, TD_STR(".0"));
}

static void add_json_item(const layout *t, const void *item, td_buf *out) {
    bool is_short = t->field_bytes == sizeof(int32_t);
    switch (t->family) {
    case BOOLEAN:
        td_buf_add_str(out, td_str_of(*(const protobuf_c_boolean *)item ? "true" : "false"));
        break;
    case SIGNED:
        td_buf_printf(out, "%" PRId64, is_short ? *(const int32_t *)item : *(const int64_t *)item);
        break;
    case UNSIGNED:
        td_buf_printf(out, "%" PRIu64,
                      is_short ? *(const uint32_t *)item : *(const uint64_t *)item);
        break;
    case REAL:
        add_real(out, is_short ? *(const float *)item : *(const double *)item, is_short);
        break;
    case BYTES:
        add_base64(out, item);
        break;
    }
}

bool td_contents_to_json(const td_contents *contents, const char *datatype, td_buf *out,
                         td_error *err) {
    list l;
    if (!find_list(contents, datatype, &l, err)) return false;
    td_buf_add_char(out, '[');
    for (size_t i = 0; i < *l.count; i++) {
        if (i) td_buf_add_char(out, ',');
        add_json_item(l.layout, item_of(&l, i), out);
    }
    td_buf_add_char(out, ']');
    return true;
}

static bool add_item(td_arena *arena, const layout *t, const json_t *value, td_buf *items) {
    if (t->family == BYTES) {
        td_buf text = {0};
        td_json_write(&text, value, JSON_COMPACT);
        ProtobufCBinaryData item = td_bytes_field(td_arena_copy(arena, td_buf_str(&text)));
        td_buf_add(items, &item, sizeof item);
        td_buf_fini(&text);
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            if (!add_item(arena, t, json_array_get(value, i), items)) return false;
    } else if (t->family == REAL && json_is_number(value)) {
        double real = json_number_value(value);
        float single = (float)real;
        td_buf_add(items, t->field_bytes == sizeof real ? (void *)&real : &single, t->field_bytes);
    } else if (t->family == BOOLEAN ? json_is_boolean(value) : json_is_integer(value)) {
        int64_t integer = json_integer_value(value) + json_is_true(value);
        td_buf_add(items, &integer, t->field_bytes);
    } else {
        return false;
    }
    return true;
}

td_contents *td_contents_from_json(td_arena *arena, const json_t *data, const char *datatype,
                                   td_error *err) {
    td_contents *contents = td_message_new(arena, &inference__infer_tensor_contents__descriptor);
    list l;
    if (!find_list(contents, datatype, &l, err)) return NULL;
    td_buf items = {0};
    bool ok = json_is_array(data);
    for (size_t i = 0; ok && i < json_array_size(data); i++)
        ok = add_item(arena, l.layout, json_array_get(data, i), &items);
    *l.count = items.len / l.layout->field_bytes;
    *l.items = (char *)td_arena_copy(arena, td_buf_str(&items)).ptr;
    td_buf_fini(&items);
    if (!ok) td_fail(err, TD_INVALID, "its data is no list of %s", datatype);
    return ok ? contents : NULL;
}
