/* Takes an image's rows as they are decoded, and writes the recipe's result.
 *
 * As in Pillow, each row is first resized across and rounded to bytes. It then waits in a ring, and
 * a row of the result is summed as soon as the last one that it depends on has come. */
#pragma once

#include "image/kernels.h"

/* What must be readable after a row's last pixel, whatever it holds. */
enum { TD_ROW_SLACK_BYTES = TD_ACROSS_TAP_STEP * TD_PIXEL_BYTES };

/* Set the first three; the rest starts as zeros. */
typedef struct {
    const td_image_recipe *recipe;
    td_arena *arena; /* takes the result */
    td_image *image;
    td_axis x, y; /* their `start` and `end` say which pixels are needed */
    const td_kernels *kernels;
    int pushed, written; /* rows */
    size_t row_bytes;
    uint8_t *ring, *sum;
    const uint8_t **window;
    td_arena scratch; /* a decoder may use it too */
} td_resampler;

/* Checks the size against the limits, and only then allocates. */
bool td_resampler_start(td_resampler *r, size_t width, size_t height, td_error *err);
/* For each row from `y.start` to before `y.end`, its pixels from `x.start` on. It may change them.
 */
void td_resampler_push(td_resampler *r, uint8_t *pixels);
void td_resampler_fini(td_resampler *r);
