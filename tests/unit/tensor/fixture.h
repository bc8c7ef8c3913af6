/* A reader and a writer for one test. */
#pragma once

#include "tensor/json_read.h"
#include "tensor/json_write.h"
#include "unit.h"

typedef struct {
    td_arena arena;
    td_json_reader reader;
    td_buf out;
    td_error err;
} fixture;

static inline int set_up(void **state) {
    fixture *f = *state = td_calloc(1, sizeof *f);
    f->reader = (td_json_reader){.parser = td_json_parser_new(), .arena = &f->arena};
    return 0;
}

static inline int tear_down(void **state) {
    fixture *f = *state;
    td_json_parser_free(f->reader.parser);
    td_arena_fini(&f->arena);
    td_buf_fini(&f->out);
    free(f);
    return 0;
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

/* What follows a text on the wire is another request, so the padding looks like one. */
static inline td_str padded(fixture *f, td_str text) {
    char *copy = td_arena_alloc(&f->arena, text.len + TD_JSON_PADDING);
    memset(mempcpy(copy, text.ptr, text.len), '9', TD_JSON_PADDING);
    return (td_str){copy, text.len};
}

static inline const char *printed(fixture *f, const td_tensor *t) {
    f->out.len = 0;
    td_writer w = td_writer_on(&f->out, SIZE_MAX);
    td_json_write_nested(&w, t);
    return td_buf_cstr(&f->out);
}
