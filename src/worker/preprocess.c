#include "worker/preprocess.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "worker/section.h"

#define KEYS "resize, interpolation, crop, color, rescale, mean, std, layout, max_pixels"

enum { IMAGENET_SHORT_SIDE = 256, IMAGENET_CROP = 224 };

static td_preprocess plain(const td_worker_config *config) {
    bool unlimited = json_is_false(json_object_get(config->settings, "limit_max_image_pixels"));
    return (td_preprocess){.recipe.max_pixels = unlimited ? INT64_MAX : TD_IMAGE_MAX_PIXELS,
                           .std = {1, 1, 1}};
}

void td_preprocess_imagenet(td_preprocess *p, const td_worker_config *config) {
    *p = plain(config);
    p->recipe.short_side = IMAGENET_SHORT_SIDE;
    p->recipe.crop = (td_image_size){IMAGENET_CROP, IMAGENET_CROP};
    p->rescale = p->rescale_given = true;
    memcpy(p->mean, (float[3])TD_IMAGENET_MEAN, sizeof p->mean);
    memcpy(p->std, (float[3])TD_IMAGENET_STD, sizeof p->std);
}

/* 0 if it is none. */
static int side_of(const json_t *value) {
    json_int_t side = json_integer_value(value);
    return side >= 1 && side <= TD_IMAGE_MAX_ASKED_SIDE ? (int)side : 0;
}

/* Height comes first, as in torchvision. */
static bool read_size(const td_section *s, const char *key, int *lone, td_image_size *pair) {
    const json_t *value = td_section_get(s, key);
    *lone = side_of(value);
    if (json_array_size(value) == 2)
        *pair =
            (td_image_size){side_of(json_array_get(value, 1)), side_of(json_array_get(value, 0))};
    if (!value || *lone || (pair->width && pair->height)) return true;
    char expected[80];
    snprintf(expected, sizeof expected, "a size or [height, width], in pixels from 1 to %d",
             TD_IMAGE_MAX_ASKED_SIDE);
    return td_section_refuse(s, key, expected);
}

static bool read_by_channel(const td_section *s, const char *key, int channels, bool divides,
                            float *numbers) {
    const json_t *value = td_section_get(s, key);
    size_t given = json_array_size(value);
    for (int c = 0; value && c < channels; c++) {
        const json_t *each = given == 1                  ? json_array_get(value, 0)
                             : given == (size_t)channels ? json_array_get(value, (size_t)c)
                                                         : value;
        numbers[c] = (float)json_number_value(each);
        if (!json_is_number(each) || !isfinite(numbers[c]))
            return td_section_refuse(s, key,
                                     channels == 1 ? "one number for a grey image"
                                                   : "a number, or a list of 3, one a channel");
        if (divides && numbers[c] == 0) return td_section_refuse(s, key, "other than 0");
    }
    return true;
}

bool td_preprocess_read(td_preprocess *p, const td_worker_config *config, td_error *err) {
    td_section s = td_section_of(config, "preprocess", err);
    if (td_str_is_i(td_str_of(json_string_value(s.value)), "imagenet")) {
        td_preprocess_imagenet(p, config);
        return true;
    }
    if (!json_is_object(s.value))
        return td_section_refuse(&s, NULL, "the word imagenet, or a mapping of " KEYS);
    *p = plain(config);
    td_image_recipe *r = &p->recipe;
    int square = 0, filter = 0, color = 0, layout = 0;
    int64_t max_pixels = (int64_t)r->max_pixels;
    if (!td_section_check_keys(&s, KEYS) || !read_size(&s, "resize", &r->short_side, &r->resize) ||
        !read_size(&s, "crop", &square, &r->crop) ||
        !td_section_choice(&s, "interpolation", "bilinear, bicubic", &filter) ||
        !td_section_choice(&s, "color", "rgb, bgr, grey, gray", &color) ||
        !td_section_choice(&s, "layout", "nchw, nhwc", &layout) ||
        !td_section_flag(&s, "rescale", &p->rescale) ||
        !td_section_count(&s, "max_pixels", 1, UINT32_MAX, &max_pixels))
        return false;
    if (square) r->crop = (td_image_size){square, square};
    r->filter = (td_image_filter)filter;
    r->color = (td_image_color)TD_MIN(color, TD_IMAGE_GREY);
    r->channels_last = layout == 1;
    r->max_pixels = (uint64_t)max_pixels;
    p->layout_given = td_section_get(&s, "layout");
    p->rescale_given = td_section_get(&s, "rescale");
    return read_by_channel(&s, "mean", td_image_channels(r), false, p->mean) &&
           read_by_channel(&s, "std", td_image_channels(r), true, p->std);
}

bool td_preprocess_open(td_preprocess *p, td_error *err) {
    char *self = realpath("/proc/self/exe", NULL);
    char *folder = td_dir_name(self ? self : "/"), *path = td_format("%s/image.so", folder);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    free(path);
    free(folder);
    free(self);
    p->module = library ? dlsym(library, "torchd_image") : NULL;
    return p->module || td_fail(err, TD_INVALID_MODEL,
                                "cannot load the image decoders, which need libjpeg-turbo, libpng, "
                                "libwebp and nettle: %s",
                                dlerror());
}

/* A side may be TD_ANY_SIZE. A model may take grey images without their channel, and any flat. */
static td_tensor tensor_for(const td_preprocess *p, td_image_size size) {
    int64_t channels = td_image_channels(&p->recipe), height = size.height, width = size.width;
    td_tensor t = td_tensor_of(p->dtype);
    t.shape[t.rank++] = 1;
    if (p->spec->rank == 2) {
        t.shape[t.rank++] = width == TD_ANY_SIZE ? TD_ANY_SIZE : channels * height * width;
        return t;
    }
    bool has_channels = channels > 1 || p->spec->rank != 3;
    if (has_channels && !p->recipe.channels_last) t.shape[t.rank++] = channels;
    t.shape[t.rank++] = height;
    t.shape[t.rank++] = width;
    if (has_channels && p->recipe.channels_last) t.shape[t.rank++] = channels;
    return t;
}

static td_image_size size_or(const td_image_recipe *r, int side) {
    return r->crop.width ? r->crop : r->resize.width ? r->resize : (td_image_size){side, side};
}

/* With the model's own sizes wherever the shape depends on the image. */
static td_tensor likeliest_tensor(const td_preprocess *p) {
    td_tensor t = tensor_for(p, size_or(&p->recipe, TD_ANY_SIZE));
    for (int i = 0; i < t.rank && t.rank == p->spec->rank; i++)
        if (t.shape[i] == TD_ANY_SIZE) t.shape[i] = p->spec->shape[i];
    return t;
}

td_tensor td_preprocess_example(const td_preprocess *p) {
    td_tensor t = likeliest_tensor(p);
    for (int i = 0; i < t.rank; i++)
        if (t.shape[i] == TD_ANY_SIZE)
            t.shape[i] = p->recipe.short_side ? p->recipe.short_side : IMAGENET_CROP;
    return t;
}

/* In FP32 and in this order, as ToTensor and Normalize compute it. */
static bool fill_levels(td_preprocess *p, td_error *err) {
    const td_dtype_info *type = td_dtype_about(p->dtype);
    if (type->family == TD_FAMILY_BYTES || type->family == TD_FAMILY_BOOL)
        return td_fail(err, TD_INVALID_MODEL, "preprocess gives numbers, but input '%s' is %s",
                       p->spec->name, type->name);
    bool rescale = p->rescale_given ? p->rescale : type->family == TD_FAMILY_FLOAT;
    p->recipe.element_bytes = type->bytes;
    for (int c = 0; c < td_image_channels(&p->recipe); c++) {
        for (int level = 0; level < 256; level++) {
            float value = ((float)level / (rescale ? 255.0F : 1.0F) - p->mean[c]) / p->std[c];
            td_number number = {.kind = TD_NUMBER_REAL, .real = value};
            const char *why = td_dtype_store(p->dtype, number, &p->recipe.levels[c][level]);
            if (why)
                return td_fail(err, TD_INVALID_MODEL,
                               "input '%s' is %s, but preprocess turns the level %d into %g, "
                               "which is %s; check rescale, mean and std",
                               p->spec->name, type->name, level, (double)value, why);
        }
    }
    return true;
}

bool td_preprocess_bind(td_preprocess *p, const td_tensor_spec *spec, td_error *err) {
    p->spec = spec;
    p->dtype = td_spec_type_or(spec, TD_FP32);
    int channels = td_image_channels(&p->recipe);
    if (!p->layout_given && spec->rank == 4)
        p->recipe.channels_last = spec->shape[3] == channels && spec->shape[1] != channels;
    td_tensor t = likeliest_tensor(p);
    if (td_spec_fits(spec, &t)) return fill_levels(p, err);
    td_fail(err, TD_INVALID_MODEL, "preprocess gives %s; check resize, crop, color and layout",
            td_shape_text_of(t.shape, t.rank).text);
    return td_spec_blame(spec, err);
}

bool td_preprocess_run(const td_preprocess *p, td_str file, td_arena *arena, td_tensor *t,
                       bool *foreign, td_error *err) {
    td_image image;
    bool ok = p->module->read(&p->recipe, file, arena, &image, err);
    *foreign = !ok && image.foreign;
    if (!ok) return false;
    *t = tensor_for(p, image.size);
    t->data = image.data;
    if (td_spec_fits(p->spec, t)) return true;
    td_fail(err, TD_INVALID, "this image gives %s", td_shape_text_of(t->shape, t->rank).text);
    return td_spec_blame(p->spec, err);
}
