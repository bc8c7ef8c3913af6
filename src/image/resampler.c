#include "image/resampler.h"

#include <inttypes.h>

static td_image_size resized_size(const td_image_recipe *recipe, td_image_size source) {
    if (recipe->resize.width) return recipe->resize;
    if (!recipe->short_side) return source;
    int64_t wanted = recipe->short_side, shorter = TD_MIN(source.width, source.height);
    return (td_image_size){(int)(wanted * source.width / shorter),
                           (int)(wanted * source.height / shorter)};
}

/* Inlined for each width of element, so that the copy is one move. */
static inline __attribute__((always_inline)) void look_up(char *to, size_t step, size_t bytes,
                                                          const uint64_t *levels,
                                                          const uint8_t *from, int count) {
    for (int i = 0; i < count; i++, to += step)
        memcpy(to, &levels[from[i * TD_PIXEL_BYTES]], bytes);
}

static void write_row(const td_resampler *r, const uint8_t *pixels, int left, int top, int count) {
    const td_image_recipe *recipe = r->recipe;
    size_t channels = (size_t)td_image_channels(recipe), bytes = recipe->element_bytes;
    size_t width = (size_t)r->image->size.width, plane = width * (size_t)r->image->size.height;
    size_t place = (size_t)top * width + (size_t)left;
    size_t step = recipe->channels_last ? channels * bytes : bytes;
    for (size_t c = 0; c < channels; c++) {
        char *to =
            (char *)r->image->data + place * step + (recipe->channels_last ? c : c * plane) * bytes;
        const uint8_t *from = pixels + (recipe->color == TD_IMAGE_BGR ? 2 - c : c);
        if (bytes == 4)
            look_up(to, step, 4, recipe->levels[c], from, count);
        else if (bytes == 1)
            look_up(to, step, 1, recipe->levels[c], from, count);
        else if (bytes == 2)
            look_up(to, step, 2, recipe->levels[c], from, count);
        else
            look_up(to, step, 8, recipe->levels[c], from, count);
    }
}

static void paint_black(td_resampler *r) {
    td_image_size size = r->image->size;
    size_t bytes = (size_t)size.width * TD_PIXEL_BYTES;
    const uint8_t *black = memset(td_arena_alloc(&r->scratch, bytes), 0, bytes);
    for (int top = 0; top < size.height; top++) write_row(r, black, 0, top, size.width);
}

bool td_resampler_start(td_resampler *r, size_t width, size_t height, td_error *err) {
    const td_image_recipe *recipe = r->recipe;
    if (!width || !height || width > TD_IMAGE_MAX_SIDE || height > TD_IMAGE_MAX_SIDE)
        return td_fail(err, TD_INVALID, "it is %zu x %zu pixels, and a side may have 1 to %d",
                       width, height, TD_IMAGE_MAX_SIDE);
    if (width * height > recipe->max_pixels)
        return td_fail(err, TD_INVALID,
                       "it is %zu x %zu pixels, over the limit of %" PRIu64 " in all; send a "
                       "smaller one",
                       width, height, recipe->max_pixels);
    td_image_size source = {(int)width, (int)height}, resized = resized_size(recipe, source);
    td_image_size size = recipe->crop.width ? recipe->crop : resized;
    size_t pixels = (size_t)size.width * (size_t)size.height;
    size_t elements = pixels * (size_t)td_image_channels(recipe);
    if (elements > TD_IMAGE_MAX_ELEMENTS || TD_MAX(size.width, size.height) > TD_IMAGE_MAX_SIDE)
        return td_fail(err, TD_INVALID,
                       "it would reach the model as %d x %d pixels, and the limits are %d a side "
                       "and %d elements",
                       size.width, size.height, TD_IMAGE_MAX_SIDE, TD_IMAGE_MAX_ELEMENTS);

    r->kernels = recipe->portable ? NULL : td_avx2_kernels();
    if (!r->kernels) r->kernels = &td_portable_kernels;
    r->x = td_axis_plan(source.width, resized.width, size.width, recipe->filter, TD_ACROSS_TAP_STEP,
                        &r->scratch);
    r->y = td_axis_plan(source.height, resized.height, size.height, recipe->filter, 1, &r->scratch);
    if (r->kernels->arrange) r->kernels->arrange(&r->x);
    r->row_bytes = (size_t)td_round_up(r->x.count, TD_AXIS_STEP) * TD_PIXEL_BYTES;
    r->ring = td_arena_alloc(&r->scratch, (size_t)r->y.taps * r->row_bytes);
    r->sum = td_arena_alloc(&r->scratch, r->row_bytes);
    r->window = td_arena_alloc(&r->scratch, (size_t)r->y.taps * sizeof *r->window);
    r->image->size = size;
    r->image->data = td_arena_alloc(r->arena, elements * recipe->element_bytes);
    if (r->x.count < size.width || r->y.count < size.height) paint_black(r);
    return true;
}

/* Into the first colour, with the weights of Pillow's convert("L"). */
static void make_grey(uint8_t *pixel, int count) {
    for (; count > 0; count--, pixel += TD_PIXEL_BYTES)
        pixel[0] = (uint8_t)((pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 32768) >> 16);
}

static uint8_t *ring_row(const td_resampler *r, int row) {
    return r->ring + (size_t)(row % r->y.taps) * r->row_bytes;
}

void td_resampler_push(td_resampler *r, uint8_t *pixels) {
    const td_axis *y = &r->y;
    if (r->recipe->color == TD_IMAGE_GREY) make_grey(pixels, r->x.end - r->x.start);
    r->kernels->across(&r->x, pixels, ring_row(r, r->pushed++));
    for (; r->written < y->count && y->first[r->written] + y->taps <= r->pushed; r->written++) {
        for (int i = 0; i < y->taps; i++) r->window[i] = ring_row(r, y->first[r->written] + i);
        r->kernels->down(r->window, y->weights + (size_t)r->written * (size_t)y->taps, y->taps,
                         (int)(r->row_bytes / TD_PIXEL_BYTES), r->sum);
        write_row(r, r->sum, r->x.margin, y->margin + r->written, r->x.count);
    }
}

void td_resampler_fini(td_resampler *r) {
    td_arena_fini(&r->scratch);
}
