/* NumPy's files. The first byte is the type that the model wants. */
#include "tensor/npy.h"

#include "tensors.h"

static bool read_file(td_str file, td_dtype dtype, td_error *err) {
    td_tensor t;
    if (!td_npy_sniff(file) || !fuzz_read_tensor(td_npy_read, file, dtype, &t, err)) return false;
    CHECK(td_tensor_count(&t) <= file.len);
    /* Not a byte may be missing or left over. */
    td_tensor other = td_tensor_of(TD_ANY_TYPE);
    CHECK(!td_npy_read(fuzz_copy((td_str){file.ptr, file.len - 1}, 0), &other, &fuzz_arena, err));
    CHECK(!td_npy_read((td_str){fuzz_copy(file, 1).ptr, file.len + 1}, &other, &fuzz_arena, err));
    return true;
}

static bool whole_file(td_str in, td_error *err) {
    td_dtype dtype = fuzz_dtype(&in);
    return read_file(in, dtype, err);
}

/* A header and the data, with the length between them made right. */
static bool parts(td_str in, td_error *err) {
    td_dtype dtype = fuzz_dtype(&in);
    td_str header = fuzz_part(&in);
    td_buf file = {0};
    td_buf_add_str(&file, TD_STR("\x93NUMPY\x02\x00"));
    td_buf_add(&file, &(uint32_t){(uint32_t)header.len}, sizeof(uint32_t));
    td_buf_add_str(&file, header);
    td_buf_add_str(&file, in);
    bool ok = read_file(fuzz_copy(td_buf_str(&file), 0), dtype, err);
    td_buf_fini(&file);
    return ok;
}

const fuzz_parser fuzz_parsers[] = {{'f', whole_file}, {'p', parts}, {0}};
