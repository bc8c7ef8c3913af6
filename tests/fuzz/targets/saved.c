/* The files of torch.save: a zip, and the pickle in it. */
#include "saved/saved.h"

#include "saved/pickle.h"
#include "saved/zip.h"
#include "tensors.h"

static bool read_file(td_str file, td_dtype dtype, td_error *err) {
    td_tensor t, again = td_tensor_of(TD_ANY_TYPE);
    if (!fuzz_read_tensor(td_saved_read, file, dtype, &t, err)) return false;
    td_tensor typed = td_tensor_of(dtype);
    if (td_saved_read(file, &typed, &fuzz_arena, err))
        CHECK(td_tensor_count(&typed) <= file.len ||
              td_tensor_bytes(&typed) <= TD_SAVED_MAX_EXPANDED_BYTES);
    td_buf out = {0};
    td_writer w = td_writer_on(&out, SIZE_MAX);
    CHECK(td_saved_write(&w, &t, err));
    CHECK(td_saved_read(td_buf_str(&out), &again, &fuzz_arena, err) && td_tensor_equal(&t, &again));
    td_buf_fini(&out);
    return true;
}

static bool whole_file(td_str in, td_error *err) {
    td_dtype dtype = fuzz_dtype(&in);
    td_str content;
    if (td_zip_find(in, TD_STR("data.pkl"), &content, err)) CHECK(fuzz_is_inside(content, in));
    return read_file(in, dtype, err);
}

/* A storage of so many bytes and a pickle, in a sound zip. */
static bool parts(td_str in, td_error *err) {
    td_dtype dtype = fuzz_dtype(&in);
    td_str storage = fuzz_take(&in, fuzz_byte(&in));
    td_pickle root;
    if (td_pickle_read(in, &fuzz_arena, &root)) CHECK(fuzz_is_inside(root.text, in));
    const td_pair entries[] = {{TD_STR("t/data.pkl"), in}, {TD_STR("t/data/0"), storage}};
    td_buf zip = {0};
    td_writer w = td_writer_on(&zip, SIZE_MAX);
    td_zip_write(&w, entries, TD_COUNT(entries));
    bool ok = read_file(fuzz_copy(td_buf_str(&zip), 0), dtype, err);
    td_buf_fini(&zip);
    return ok;
}

const fuzz_parser fuzz_parsers[] = {{'f', whole_file}, {'p', parts}, {0}};
