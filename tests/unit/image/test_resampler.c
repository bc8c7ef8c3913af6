#include "image/resampler.h"
#include "unit.h"

static uint32_t next_random(uint32_t *state) {
    *state = *state * 1664525 + 1013904223;
    return *state >> 8;
}

static td_image_recipe bytes_recipe(void) {
    td_image_recipe recipe = {.max_pixels = TD_IMAGE_MAX_PIXELS, .element_bytes = 1};
    for (int c = 0; c < 3; c++)
        for (uint64_t level = 0; level < 256; level++) recipe.levels[c][level] = level;
    return recipe;
}

/* Noise if `level` is negative. Each row has exactly the promised slack, for the sanitizer. */
static td_image resample(const td_image_recipe *recipe, td_image_size size, int level,
                         td_arena *arena) {
    td_image image = {0};
    td_resampler r = {.recipe = recipe, .arena = arena, .image = &image};
    td_error err;
    assert_true(td_resampler_start(&r, (size_t)size.width, (size_t)size.height, &err));
    size_t bytes = (size_t)(r.x.end - r.x.start) * TD_PIXEL_BYTES + TD_ROW_SLACK_BYTES;
    uint8_t *row = td_malloc(bytes);
    uint32_t seed = 1;
    for (int y = r.y.start; y < r.y.end; y++) {
        for (size_t i = 0; i < bytes; i++)
            row[i] = (uint8_t)(level < 0 ? next_random(&seed) >> 8 : (uint32_t)level);
        td_resampler_push(&r, row);
    }
    assert_int_equal(r.written, r.y.count);
    free(row);
    td_resampler_fini(&r);
    return image;
}

static td_image_size random_size(uint32_t *seed, uint32_t most) {
    int width = 1 + (int)(next_random(seed) % most);
    return (td_image_size){width, 1 + (int)(next_random(seed) % most)};
}

static void fastest_and_portable_kernels_agree_to_the_bit(void **state) {
    (void)state;
    uint32_t seed = 7;
    for (int i = 0; i < 400; i++) {
        td_image_recipe recipe = bytes_recipe();
        recipe.resize = random_size(&seed, 70);
        recipe.filter = i % 2 ? TD_IMAGE_BICUBIC : TD_IMAGE_BILINEAR;
        if (i % 3) recipe.crop = random_size(&seed, 50);
        td_image_size size = random_size(&seed, i % 5 ? 150 : 6);
        td_arena arena = {0};
        td_image fastest = resample(&recipe, size, -1, &arena);
        recipe.portable = true;
        td_image portable = resample(&recipe, size, -1, &arena);
        assert_memory_equal(fastest.data, portable.data,
                            (size_t)(3 * fastest.size.width * fastest.size.height));
        td_arena_fini(&arena);
    }
}

static void white_stays_white_at_any_scale(void **state) {
    (void)state;
    static const td_image_size SIZES[] = {{1, 1}, {4000, 3}, {3, 4000}, {9, 9}};
    td_image_recipe recipe = bytes_recipe();
    recipe.resize = (td_image_size){5, 3};
    uint8_t white[3 * 5 * 3];
    memset(white, 255, sizeof white);
    td_arena arena = {0};
    for (size_t i = 0; i < TD_COUNT(SIZES); i++)
        assert_memory_equal(resample(&recipe, SIZES[i], 255, &arena).data, white, sizeof white);
    td_arena_fini(&arena);
}

static void only_what_the_crop_keeps_is_asked_for(void **state) {
    (void)state;
    td_arena arena = {0};
    td_axis x = td_axis_plan(1920, 384, 224, TD_IMAGE_BILINEAR, TD_ACROSS_TAP_STEP, &arena);
    assert_int_equal(x.start, 398);
    assert_int_equal(x.end, 1523);
    td_arena_fini(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fastest_and_portable_kernels_agree_to_the_bit),
        cmocka_unit_test(white_stays_white_at_any_scale),
        cmocka_unit_test(only_what_the_crop_keeps_is_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
