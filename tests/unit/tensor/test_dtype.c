#include <math.h>

#include "tensor/tensor.h"
#include "unit.h"

static td_number real(double value) {
    return (td_number){.kind = TD_NUMBER_REAL, .real = value};
}

static uint16_t half(td_dtype dtype, double value) {
    uint16_t bits = 0;
    assert_null(td_dtype_store(dtype, real(value), &bits));
    return bits;
}

static void halves_have_their_standard_bits(void **state) {
    (void)state;
    assert_int_equal(half(TD_FP16, 1), 0x3C00);
    assert_int_equal(half(TD_FP16, -65504), 0xFBFF);
    assert_int_equal(half(TD_FP16, 0x1p-24), 0x0001);
    assert_int_equal(half(TD_FP16, 1e-300), 0);
    assert_int_equal(half(TD_FP16, INFINITY), 0x7C00);
    assert_int_equal(half(TD_BF16, 1), 0x3F80);
    assert_int_equal(half(TD_BF16, -3.140625), 0xC049);
    uint16_t bits;
    assert_string_equal(td_dtype_store(TD_FP16, real(65520), &bits), "out of range");
    assert_string_equal(td_dtype_store(TD_BF16, real(1e300), &bits), "out of range");
}

static void every_half_survives_and_ties_go_to_even(void **state) {
    (void)state;
    for (td_dtype dtype = TD_FP16; dtype <= TD_BF16; dtype++) {
        for (unsigned i = 0; i < UINT16_MAX; i++) {
            uint16_t bits = (uint16_t)i, next = (uint16_t)(i + 1);
            double value = td_dtype_load(dtype, &bits).real;
            double above = td_dtype_load(dtype, &next).real;
            if (!isnan(value)) assert_int_equal(half(dtype, value), bits);
            if (isfinite(value) && isfinite(above))
                assert_int_equal(half(dtype, (value + above) / 2), bits % 2 ? next : bits);
        }
        uint16_t nan = half(dtype, NAN);
        assert_true(isnan(td_dtype_load(dtype, &nan).real));
    }
}

static void integers_hold_their_range_and_no_more(void **state) {
    (void)state;
    static const struct {
        td_dtype dtype;
        int64_t min;
        uint64_t max;
    } RANGES[] = {{TD_BOOL, 0, 1},
                  {TD_UINT8, 0, 255},
                  {TD_UINT16, 0, 65535},
                  {TD_UINT32, 0, UINT32_MAX},
                  {TD_UINT64, 0, UINT64_MAX},
                  {TD_INT8, -128, 127},
                  {TD_INT16, -32768, 32767},
                  {TD_INT32, INT32_MIN, INT32_MAX},
                  {TD_INT64, INT64_MIN, INT64_MAX}};
    for (size_t i = 0; i < TD_COUNT(RANGES); i++) {
        td_dtype dtype = RANGES[i].dtype;
        td_number low = {.kind = TD_NUMBER_SIGNED, .i = RANGES[i].min};
        td_number high = {.kind = TD_NUMBER_UNSIGNED, .u = RANGES[i].max};
        uint64_t cell;
        assert_null(td_dtype_store(dtype, low, &cell));
        assert_int_equal(td_dtype_load(dtype, &cell).i, low.i);
        assert_null(td_dtype_store(dtype, high, &cell));
        assert_int_equal(td_dtype_load(dtype, &cell).u, high.u);
        low.u--, high.u++;
        if (dtype != TD_INT64) assert_non_null(td_dtype_store(dtype, low, &cell));
        if (dtype != TD_UINT64) assert_non_null(td_dtype_store(dtype, high, &cell));
    }
}

static void only_exact_reals_become_integers(void **state) {
    (void)state;
    int64_t cell;
    assert_null(td_dtype_store(TD_INT64, real(-3), &cell));
    assert_int_equal(cell, -3);
    const double refused[] = {0.5, NAN, INFINITY, 0x1p53, -1e300};
    for (size_t i = 0; i < TD_COUNT(refused); i++)
        assert_non_null(td_dtype_store(TD_INT64, real(refused[i]), &cell));
}

static void closeness_allows_rounding_and_nothing_else(void **state) {
    (void)state;
    float x[] = {100, 0, NAN}, y[] = {100, 0.001F, NAN};
    td_tensor a = {.dtype = TD_FP32, .rank = 1, .shape = {3}, .data = x}, b = a;
    b.data = y;
    assert_true(td_tensor_close(&a, &b));
    assert_false(td_tensor_equal(&a, &b));
    y[1] = 0.1F;
    assert_false(td_tensor_close(&a, &b));
    y[1] = y[2] = 0;
    assert_false(td_tensor_close(&a, &b));
    b.shape[0] = 2;
    assert_false(td_tensor_close(&a, &b));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_have_their_standard_bits),
        cmocka_unit_test(every_half_survives_and_ties_go_to_even),
        cmocka_unit_test(integers_hold_their_range_and_no_more),
        cmocka_unit_test(only_exact_reals_become_integers),
        cmocka_unit_test(closeness_allows_rounding_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
