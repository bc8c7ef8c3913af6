#include "image/kernels.h"

enum { HALF = 1 << (TD_WEIGHT_BITS - 1), STEP_BYTES = TD_AXIS_STEP * TD_PIXEL_BYTES };

static uint8_t level_of(int32_t sum) {
    int32_t level = (sum + HALF) >> TD_WEIGHT_BITS;
    return (uint8_t)TD_MIN(TD_MAX(level, 0), 255);
}

static void across(const td_axis *axis, const uint8_t *row, uint8_t *to) {
    const int32_t *weight = axis->weights;
    for (int i = 0; i < td_round_up(axis->count, TD_AXIS_STEP); i++) {
        const uint8_t *pixel = row + axis->first[i] * TD_PIXEL_BYTES;
        int32_t red = 0, green = 0, blue = 0;
        for (int tap = 0; tap < axis->taps; tap++, weight++, pixel += TD_PIXEL_BYTES) {
            red += pixel[0] * *weight;
            green += pixel[1] * *weight;
            blue += pixel[2] * *weight;
        }
        *to++ = level_of(red);
        *to++ = level_of(green);
        *to++ = level_of(blue);
        *to++ = 0;
    }
}

/* Its inner loops have a fixed length, so that the compiler vectorises them for any CPU. */
static void down(const uint8_t *const *rows, const int32_t *weights, int taps, int pixels,
                 uint8_t *to) {
    for (int at = 0; at < pixels * TD_PIXEL_BYTES; at += STEP_BYTES) {
        int32_t sums[STEP_BYTES] = {0};
        for (int tap = 0; tap < taps; tap++)
            for (int i = 0; i < STEP_BYTES; i++) sums[i] += rows[tap][at + i] * weights[tap];
        for (int i = 0; i < STEP_BYTES; i++) to[at + i] = level_of(sums[i]);
    }
}

const td_kernels td_portable_kernels = {NULL, across, down};
