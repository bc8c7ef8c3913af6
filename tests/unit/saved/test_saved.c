#include "saved/saved.h"
#include "saved/zip.h"
#include "unit.h"

/* torch.ones(1, dtype=torch.uint8).expand(9 << 20) */
#define PICKLE                                                          \
    "ctorch._utils\n_rebuild_tensor_v2\n((Nctorch\nByteStorage\n\x8c\1" \
    "0NNtQK\0(J\0\0\x90\0t(K\0t\x89)tR."

static void expansion_counts_in_the_type_that_the_model_wants(void **state) {
    (void)state;
    const td_pair entries[] = {{TD_STR("t/data.pkl"), TD_STR(PICKLE)},
                               {TD_STR("t/data/0"), TD_STR("\1")}};
    td_buf zip = {0};
    td_writer w = td_writer_on(&zip, SIZE_MAX);
    td_zip_write(&w, entries, TD_COUNT(entries));
    td_arena arena = {0};
    td_error err;
    td_tensor narrow = td_tensor_of(TD_UINT8), wide = td_tensor_of(TD_FP64);
    assert_true(td_saved_read(td_buf_str(&zip), &narrow, &arena, &err));
    assert_false(td_saved_read(td_buf_str(&zip), &wide, &arena, &err));
    assert_contains(err.message, "expands 1 bytes to 75497472, and the limit for that is 64 MiB");
    td_arena_fini(&arena);
    td_buf_fini(&zip);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expansion_counts_in_the_type_that_the_model_wants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
