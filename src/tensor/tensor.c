#include "tensor/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

td_shape_text td_shape_text_of(const int64_t *shape, int rank) {
    td_shape_text out = {"["};
    size_t len = 1;
    for (int i = 0; i < rank; i++)
        len += (size_t)snprintf(out.text + len, sizeof out.text - len, "%s%" PRId64, i ? ", " : "",
                                shape[i]);
    out.text[len] = ']';
    return out;
}

td_shape_text td_tensor_place(const td_tensor *t, int depth, size_t at) {
    int64_t place[TD_MAX_RANK] = {0};
    for (int i = depth - 1; i >= 0; i--) {
        size_t size = (size_t)TD_MAX(t->shape[i], 1);
        place[i] = (int64_t)(at % size);
        at /= size;
    }
    return td_shape_text_of(place, depth);
}

static bool too_deep(td_error *err) {
    return td_fail(err, TD_INVALID, "it has more than %d dimensions", TD_MAX_RANK);
}

bool td_tensor_add_dimension(td_tensor *t, int64_t size, td_error *err) {
    if (t->rank == TD_MAX_RANK) return too_deep(err);
    t->shape[t->rank++] = size;
    return true;
}

bool td_tensor_check_shape(const td_tensor *t, td_error *err) {
    if (t->rank < 0) return td_fail(err, TD_INVALID, "it has no shape");
    if (t->rank > TD_MAX_RANK) return too_deep(err);
    size_t places = 1;
    bool empty = false;
    for (int i = 0; i < t->rank; i++) {
        if (t->shape[i] < 0)
            return td_fail(err, TD_INVALID, "its shape %s has a negative size",
                           td_shape_text_of(t->shape, t->rank).text);
        if (t->shape[i] == 0)
            empty = true;
        else if (__builtin_mul_overflow(places, t->shape[i], &places))
            places = SIZE_MAX;
    }
    size_t limit = empty ? TD_MAX_EMPTY_PLACES : TD_MAX_ELEMENTS;
    return places <= limit || td_fail(err, TD_INVALID, "its shape %s is over the limit of %zu %s",
                                      td_shape_text_of(t->shape, t->rank).text, limit,
                                      empty ? "for an empty tensor" : "elements");
}

static size_t count_from(const td_tensor *t, int from) {
    size_t count = 1;
    for (int i = from; i < t->rank; i++) count *= (size_t)t->shape[i];
    return count;
}

size_t td_tensor_count(const td_tensor *t) {
    return count_from(t, 0);
}

size_t td_tensor_bytes(const td_tensor *t) {
    return td_tensor_count(t) * td_dtype_about(t->dtype)->bytes;
}

void *td_tensor_allocate(td_tensor *t, td_arena *arena) {
    void *data = td_arena_alloc(arena, td_tensor_bytes(t));
    t->data = data;
    return data;
}

bool td_tensor_adopt(td_tensor *t, const void *bytes, td_arena *arena, td_error *err) {
    size_t len = td_tensor_bytes(t);
    const unsigned char *flags = bytes;
    for (size_t at = 0; t->dtype == TD_BOOL && at < len; at++)
        if (flags[at] > 1)
            return td_fail(err, TD_INVALID, "element %s is %d, not 0 or 1",
                           td_tensor_place(t, t->rank, at).text, flags[at]);
    t->data = bytes;
    if ((uintptr_t)bytes % td_dtype_about(t->dtype)->bytes)
        memcpy(td_tensor_allocate(t, arena), bytes, len);
    return true;
}

static bool refuse_number(const td_tensor *t, size_t at, td_number number, const char *why,
                          td_error *err) {
    char text[32];
    if (number.kind == TD_NUMBER_REAL)
        snprintf(text, sizeof text, "%.15g", number.real);
    else if (number.kind == TD_NUMBER_SIGNED)
        snprintf(text, sizeof text, "%" PRId64, number.i);
    else
        snprintf(text, sizeof text, "%" PRIu64, number.u);
    return td_fail(err, TD_INVALID, "element %s is %s, which is %s",
                   td_tensor_place(t, t->rank, at).text, text, why);
}

bool td_tensor_store(const td_tensor *t, void *data, size_t at, td_number number, td_error *err) {
    char *element = (char *)data + at * td_dtype_about(t->dtype)->bytes;
    const char *why = td_dtype_store(t->dtype, number, element);
    return !why || refuse_number(t, at, number, why, err);
}

td_tensor td_tensor_rows(const td_tensor *t, int64_t first, int64_t count) {
    td_tensor rows = *t;
    size_t offset = (size_t)first * count_from(t, 1) * td_dtype_about(t->dtype)->bytes;
    rows.shape[0] = count;
    if (offset) rows.data = (const char *)t->data + offset;
    return rows;
}

td_tensor td_tensor_row(const td_tensor *t, int64_t place) {
    td_tensor row = td_tensor_rows(t, place, 1);
    memmove(row.shape, row.shape + 1, (size_t)--row.rank * sizeof *row.shape);
    return row;
}

td_tensor td_tensor_clone(const td_tensor *t, td_arena *arena) {
    td_tensor copy = *t;
    size_t count = td_tensor_count(t);
    void *data = td_tensor_allocate(&copy, arena);
    if (count) memcpy(data, t->data, td_tensor_bytes(t));
    td_plugin_bytes *strings = data;
    for (size_t i = 0; t->dtype == TD_BYTES && i < count; i++)
        strings[i].ptr = td_arena_copy(arena, (td_str){strings[i].ptr, strings[i].len}).ptr;
    if (t->keys) {
        td_tensor *keys = td_arena_alloc(arena, sizeof *keys);
        *keys = td_tensor_clone(t->keys, arena);
        copy.keys = keys;
    }
    return copy;
}

bool td_tensor_same_shape(const td_tensor *a, const td_tensor *b, int from) {
    if (a->rank != b->rank) return false;
    for (int i = from; i < a->rank; i++)
        if (a->shape[i] != b->shape[i]) return false;
    return true;
}

static bool same_layout(const td_tensor *a, const td_tensor *b) {
    if (a->dtype != b->dtype || !td_tensor_same_shape(a, b, 0)) return false;
    return a->keys && b->keys ? td_tensor_equal(a->keys, b->keys) : a->keys == b->keys;
}

bool td_tensor_equal(const td_tensor *a, const td_tensor *b) {
    if (!same_layout(a, b)) return false;
    size_t count = td_tensor_count(a);
    if (a->dtype != TD_BYTES) return !count || memcmp(a->data, b->data, td_tensor_bytes(a)) == 0;
    const td_plugin_bytes *x = a->data, *y = b->data;
    for (size_t i = 0; i < count; i++)
        if (!td_str_eq((td_str){x[i].ptr, x[i].len}, (td_str){y[i].ptr, y[i].len})) return false;
    return true;
}

bool td_tensor_close(const td_tensor *a, const td_tensor *b) {
    const td_dtype_info *info = td_dtype_about(a->dtype);
    if (info->family != TD_FAMILY_FLOAT) return td_tensor_equal(a, b);
    if (!same_layout(a, b)) return false;
    double largest = 0, furthest = 0;
    for (size_t at = 0, end = td_tensor_bytes(a); at < end; at += info->bytes) {
        double x = td_dtype_load(a->dtype, (const char *)a->data + at).real;
        double y = td_dtype_load(b->dtype, (const char *)b->data + at).real;
        if (isfinite(x) && isfinite(y)) {
            largest = fmax(largest, fabs(x));
            furthest = fmax(furthest, fabs(x - y));
        } else if (x != y && !(isnan(x) && isnan(y))) {
            return false;
        }
    }
    return furthest <= info->tolerance * largest;
}
