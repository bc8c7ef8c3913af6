/* From an image file to the elements of a tensor: decode, resize, crop, normalise, lay out.
 *
 * The steps are Pillow's and torchvision's, in the same arithmetic. Rows stream from the decoder
 * through the resampler, so most images are never whole in memory, and what the crop drops is not
 * computed. Files are untrusted. The worker loads this folder as a module, on first need. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum {
    TD_IMAGE_MAX_SIDE = 65535,       /* of a file */
    TD_IMAGE_MAX_ASKED_SIDE = 16384, /* in a recipe */
    TD_IMAGE_MAX_PIXELS = 178956970, /* by default; Pillow refuses the same files */
    TD_IMAGE_MAX_ELEMENTS = 1 << 28, /* of the result */
    TD_IMAGE_MAX_JPEG_SCANS = 500,
};

/* clang-format off */
#define TD_IMAGENET_MEAN {0.485F, 0.456F, 0.406F}
#define TD_IMAGENET_STD {0.229F, 0.224F, 0.225F}
/* clang-format on */

typedef struct {
    int width, height;
} td_image_size;

typedef enum { TD_IMAGE_BILINEAR, TD_IMAGE_BICUBIC } td_image_filter;
typedef enum { TD_IMAGE_RGB, TD_IMAGE_BGR, TD_IMAGE_GREY } td_image_color;

/* A size of zero leaves its step out. */
typedef struct {
    int short_side;       /* resize, keeping the proportions */
    td_image_size resize; /* or to this */
    td_image_size crop;   /* the middle; black fills what the image does not */
    td_image_filter filter;
    td_image_color color;
    bool channels_last;
    bool portable; /* leaves AVX2 unused */
    uint64_t max_pixels;
    size_t element_bytes;    /* 1, 2, 4 or 8 */
    uint64_t levels[3][256]; /* by channel of the result, each level's element in the first bytes */
} td_image_recipe;

typedef struct {
    td_image_size size;
    void *data;   /* in the arena */
    bool foreign; /* after a failure: it is an image, of a kind that only Pillow reads */
} td_image;

static inline int td_image_channels(const td_image_recipe *recipe) {
    return recipe->color == TD_IMAGE_GREY ? 1 : 3;
}

/* `file` is JPEG, PNG or WebP, or that in base64. Fails with TD_INVALID or TD_OUT_OF_MEMORY. */
bool td_image_read(const td_image_recipe *recipe, td_str file, td_arena *arena, td_image *image,
                   td_error *err);

/* What the module exports, as `torchd_image`. */
typedef struct {
    __typeof__(td_image_read) *read;
} td_image_module;
