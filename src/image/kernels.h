/* The resampler's inner loops. A pixel is four bytes, of which the last means nothing. Every set of
 * kernels gives the same result, to the bit. */
#pragma once

#include "image/axis.h"

enum { TD_PIXEL_BYTES = 4, TD_ACROSS_TAP_STEP = 4 };

typedef struct {
    /* Optional: rewrites the axis's weights in the form that `across` wants. */
    void (*arrange)(td_axis *axis);
    /* Resizes one row. `to` has room for the axis's count, rounded up to TD_AXIS_STEP. */
    void (*across)(const td_axis *axis, const uint8_t *row, uint8_t *to);
    /* The weighted sum of `taps` rows of `pixels`, a multiple of TD_AXIS_STEP. */
    void (*down)(const uint8_t *const *rows, const int32_t *weights, int taps, int pixels,
                 uint8_t *to);
} td_kernels;

extern const td_kernels td_portable_kernels;
/* NULL where the CPU has no AVX2. */
const td_kernels *td_avx2_kernels(void);
