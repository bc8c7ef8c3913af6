/* For the targets whose parsers give tensors. */
#pragma once

#include "fuzz.h"
#include "tensor/json_read.h"

/* One of the types, or TD_ANY_TYPE. */
static inline td_dtype fuzz_dtype(td_str *in) {
    unsigned choice = fuzz_byte(in) % 16;
    return choice >= TD_BOOL && choice <= TD_BYTES ? (td_dtype)choice : TD_ANY_TYPE;
}

static inline td_json_reader fuzz_json_reader(void) {
    static td_json_parser *parser;
    if (!parser) parser = td_json_parser_new();
    return (td_json_reader){.parser = parser, .arena = &fuzz_arena};
}

/* All that a runtime relies on. */
static inline void fuzz_check_tensor(const td_tensor *t) {
    td_error err;
    CHECK(td_dtype_about(t->dtype) && td_tensor_check_shape(t, &err) && t->data);
    size_t count = td_tensor_count(t);
    CHECK((uintptr_t)t->data % TD_MIN(td_dtype_about(t->dtype)->bytes, sizeof(void *)) == 0);
    fuzz_touch((td_str){t->data, td_tensor_bytes(t)});
    const unsigned char *flags = t->data;
    for (size_t i = 0; t->dtype == TD_BOOL && i < count; i++) CHECK(flags[i] <= 1);
    const td_plugin_bytes *strings = t->data;
    for (size_t i = 0; t->dtype == TD_BYTES && i < count; i++)
        fuzz_touch((td_str){strings[i].ptr, strings[i].len});
}

typedef bool fuzz_file_reader(td_str file, td_tensor *t, td_arena *arena, td_error *err);

/* Reads `file` into `t` in its own type. To ask for `dtype` must only convert each element. */
static inline bool fuzz_read_tensor(fuzz_file_reader *read, td_str file, td_dtype dtype,
                                    td_tensor *t, td_error *err) {
    enum { MOST_COMPARED = 1 << 12 };
    td_tensor typed = td_tensor_of(dtype);
    *t = td_tensor_of(TD_ANY_TYPE);
    if (!read(file, t, &fuzz_arena, err)) return false;
    fuzz_check_tensor(t);
    if (td_tensor_count(t) > MOST_COMPARED) return true;
    if (!read(file, &typed, &fuzz_arena, err)) {
        CHECK(dtype != t->dtype && dtype != TD_ANY_TYPE);
        return true;
    }
    fuzz_check_tensor(&typed);
    td_tensor expected = *t;
    if (dtype != TD_ANY_TYPE && dtype != t->dtype) {
        expected.dtype = dtype;
        void *data = td_tensor_allocate(&expected, &fuzz_arena);
        for (size_t at = 0; at < td_tensor_count(t); at++) {
            const char *from = (const char *)t->data + at * td_dtype_about(t->dtype)->bytes;
            CHECK(td_tensor_store(&expected, data, at, td_dtype_load(t->dtype, from), err));
        }
    }
    CHECK(td_tensor_equal(&typed, &expected) || td_tensor_close(&typed, &expected));
    return true;
}
