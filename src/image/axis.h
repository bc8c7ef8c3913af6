/* The weights that resize and crop one axis: Pillow's, with its 22 bits after the point. */
#pragma once

#include "image/image.h"

enum {
    TD_WEIGHT_BITS = 22,
    TD_AXIS_STEP =
        8, /* `first` and `weights` go on, with zeros, to a multiple of this many places */
};

typedef struct {
    int count;        /* places of the result that the image covers */
    int margin;       /* black places before them */
    int start, end;   /* the source's places that they depend on */
    int taps;         /* weights for each place, the same for all so that loops have no tails */
    int *first;       /* for each place, the source of its first weight, counted from `start` */
    int32_t *weights; /* [count][taps] */
} td_axis;

/* `source` places are resized to `resized`, of which the middle `kept` stay. `taps` becomes a
 * multiple of `tap_step`, so weights of zero may lie up to `tap_step - 1` places past `end`. */
td_axis td_axis_plan(int source, int resized, int kept, td_image_filter filter, int tap_step,
                     td_arena *arena);

static inline int td_round_up(int value, int step) {
    return (value + step - 1) / step * step;
}
