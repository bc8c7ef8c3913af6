#include "image/axis.h"

#include <math.h>

typedef struct {
    td_image_filter filter;
    int source;
    double scale;   /* source places for each resized one */
    double stretch; /* of the filter, which is what antialiases */
} geometry;

typedef struct {
    double centre;
    int start, end;
} window;

static double filter_at(td_image_filter filter, double x) {
    const double a = -0.5;
    x = fabs(x);
    if (filter == TD_IMAGE_BILINEAR) return x < 1 ? 1 - x : 0;
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

static window window_of(const geometry *g, int place) {
    double centre = (place + 0.5) * g->scale;
    double reach = (g->filter == TD_IMAGE_BILINEAR ? 1 : 2) * g->stretch;
    return (window){centre, (int)fmax(floor(centre - reach + 0.5), 0),
                    (int)fmin(floor(centre + reach + 0.5), g->source)};
}

static void weigh(const geometry *g, window w, int32_t *weights) {
    double step = 1 / g->stretch, sum = 0;
    for (int at = w.start; at < w.end; at++)
        sum += filter_at(g->filter, (at - w.centre + 0.5) * step);
    for (int at = w.start; at < w.end; at++) {
        double weight = filter_at(g->filter, (at - w.centre + 0.5) * step) / sum;
        weights[at - w.start] = (int32_t)lround(weight * (1 << TD_WEIGHT_BITS));
    }
}

static void *zeros(td_arena *arena, size_t bytes) {
    return memset(td_arena_alloc(arena, bytes), 0, bytes);
}

td_axis td_axis_plan(int source, int resized, int kept, td_image_filter filter, int tap_step,
                     td_arena *arena) {
    double scale = (double)source / resized;
    geometry g = {filter, source, scale, fmax(scale, 1)};
    /* Halves go to the even side, as with the round() of torchvision's CenterCrop. */
    int skipped = kept < resized ? (int)nearbyint((resized - kept) / 2.0) : 0;
    td_axis axis = {.count = TD_MIN(kept, resized), .margin = TD_MAX(kept - resized, 0) / 2};
    axis.start = window_of(&g, skipped).start;
    axis.end = window_of(&g, skipped + axis.count - 1).end;
    for (int i = 0; i < axis.count; i++) {
        window w = window_of(&g, skipped + i);
        axis.taps = TD_MAX(axis.taps, td_round_up(w.end - w.start, tap_step));
    }

    size_t places = (size_t)td_round_up(axis.count, TD_AXIS_STEP);
    axis.first = zeros(arena, places * sizeof *axis.first);
    axis.weights = zeros(arena, places * (size_t)axis.taps * sizeof *axis.weights);
    for (int i = 0; i < axis.count; i++) {
        window w = window_of(&g, skipped + i);
        int first = TD_MAX(TD_MIN(w.start, axis.end - axis.taps), axis.start);
        axis.first[i] = first - axis.start;
        weigh(&g, w, axis.weights + (size_t)i * (size_t)axis.taps + (w.start - first));
    }
    return axis;
}
