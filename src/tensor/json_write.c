#include "tensor/json_write.h"

#include <math.h>
#include <stdio.h>

#include "tensor/json.h"

static td_str string_at(const td_tensor *t, size_t at) {
    td_plugin_bytes element = ((const td_plugin_bytes *)t->data)[at];
    return (td_str){element.len ? element.ptr : "", element.len};
}

bool td_json_can_write(const td_tensor *t) {
    for (size_t at = 0, count = t->dtype == TD_BYTES ? td_tensor_count(t) : 0; at < count; at++)
        if (!td_str_is_utf8(string_at(t, at))) return false;
    return true;
}

void td_json_write_string(td_writer *w, td_str text) {
    td_writer_char(w, '"');
    size_t plain = 0;
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        if (c >= ' ' && c != '"' && c != '\\') continue;
        char escape[8] = {'\\', (char)c};
        if (c < ' ') snprintf(escape, sizeof escape, "\\u%04x", c);
        td_writer_add(w, text.ptr + plain, i - plain);
        td_writer_text(w, escape);
        plain = i + 1;
    }
    td_writer_add(w, text.ptr + plain, text.len - plain);
    td_writer_char(w, '"');
}

void td_json_write_count(td_writer *w, uint64_t count) {
    td_writer_commit(w, td_json_print_unsigned(td_writer_reserve(w, TD_JSON_NUMBER_BYTES), count));
}

static char *print_real(char *to, double real, td_dtype dtype) {
    if (isnan(real)) return stpcpy(to, "\"NaN\"");
    if (isinf(real)) return stpcpy(to, real > 0 ? "\"Infinity\"" : "\"-Infinity\"");
    char *end =
        dtype == TD_FP64 ? td_json_print_double(to, real) : td_json_print_float(to, (float)real);
    /* "1" would reach many clients as an integer, and "-0" would lose its sign. */
    for (const char *c = to; c < end; c++)
        if (*c == '.' || *c == 'e') return end;
    return stpcpy(end, ".0");
}

static void write_element(td_writer *w, const td_tensor *t, size_t bytes, size_t at) {
    if (t->dtype == TD_BYTES) {
        td_json_write_string(w, string_at(t, at));
        return;
    }
    td_number number = td_dtype_load(t->dtype, (const char *)t->data + at * bytes);
    char *to = td_writer_reserve(w, TD_JSON_NUMBER_BYTES + sizeof ".0");
    if (number.kind == TD_NUMBER_REAL)
        to = print_real(to, number.real, t->dtype);
    else if (t->dtype == TD_BOOL)
        to = stpcpy(to, number.u ? "true" : "false");
    else if (number.kind == TD_NUMBER_SIGNED)
        to = td_json_print_signed(to, number.i);
    else
        to = td_json_print_unsigned(to, number.u);
    td_writer_commit(w, to);
}

static void write_key(td_writer *w, const td_tensor *keys, size_t at) {
    bool quote = keys->dtype != TD_BYTES;
    if (quote) td_writer_char(w, '"');
    write_element(w, keys, td_dtype_about(keys->dtype)->bytes, at);
    if (quote) td_writer_char(w, '"');
    td_writer_char(w, ':');
}

/* Most of a large answer's time is spent here. */
static void write_floats(td_writer *w, const char *data, size_t count) {
    enum { RUN = 64, MOST_BYTES = TD_JSON_NUMBER_BYTES + sizeof ",.0" };
    for (size_t i = 0; i < count;) {
        char *to = td_writer_reserve(w, (size_t)RUN * MOST_BYTES);
        for (size_t end = TD_MIN(count, i + RUN); i < end; i++) {
            float value = 0;
            memcpy(&value, data + i * sizeof value, sizeof value);
            *to = ',';
            to += i > 0;
            bool has_fraction = fabsf(value) < 1e5F && value != (float)(int)value;
            to = has_fraction ? td_json_print_float(to, value) : print_real(to, value, TD_FP32);
        }
        td_writer_commit(w, to);
    }
}

static void write_row(td_writer *w, const td_tensor *t, const td_tensor *keys, size_t first,
                      size_t count) {
    size_t bytes = td_dtype_about(t->dtype)->bytes;
    td_writer_char(w, keys ? '{' : '[');
    if (t->dtype == TD_FP32 && !keys && count) {
        write_floats(w, (const char *)t->data + first * bytes, count);
    } else {
        for (size_t i = 0; i < count; i++) {
            if (i) td_writer_char(w, ',');
            if (keys) write_key(w, keys, i);
            write_element(w, t, bytes, first + i);
        }
    }
    td_writer_char(w, keys ? '}' : ']');
}

/* The `ordinal`th of the arrays that lie `depth` arrays deep. */
static void write_level(td_writer *w, const td_tensor *t, int depth, size_t ordinal) {
    size_t size = (size_t)t->shape[depth];
    if (depth + 1 == t->rank) {
        write_row(w, t, t->keys, ordinal * size, size);
        return;
    }
    td_writer_char(w, '[');
    for (size_t i = 0; i < size; i++) {
        if (i) td_writer_char(w, ',');
        write_level(w, t, depth + 1, ordinal * size + i);
    }
    td_writer_char(w, ']');
}

void td_json_write_nested(td_writer *w, const td_tensor *t) {
    if (t->rank == 0)
        write_element(w, t, 0, 0);
    else
        write_level(w, t, 0, 0);
}

void td_json_write_flat(td_writer *w, const td_tensor *t) {
    write_row(w, t, NULL, 0, td_tensor_count(t));
}
