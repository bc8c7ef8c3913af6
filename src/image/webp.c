#include <stdlib.h>
#include <webp/decode.h>

#include "image/decoders.h"

static bool check(VP8StatusCode status, td_error *err) {
    if (status == VP8_STATUS_OK) return true;
    if (status == VP8_STATUS_OUT_OF_MEMORY)
        return td_fail(err, TD_OUT_OF_MEMORY, "there is no memory for its pixels");
    bool cut = status == VP8_STATUS_NOT_ENOUGH_DATA || status == VP8_STATUS_SUSPENDED;
    return td_fail(err, TD_INVALID, "%s", cut ? TD_IMAGE_CUT_SHORT : "its data is damaged");
}

bool td_webp_decode(td_str file, td_resampler *to, td_error *err) {
    const uint8_t *bytes = (const uint8_t *)file.ptr;
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return td_fail(err, TD_INTERNAL, "libwebp is not the version that torchd was built for");
    if (!check(WebPGetFeatures(bytes, file.len, &config.input), err)) return false;
    size_t width = (size_t)config.input.width, height = (size_t)config.input.height;
    if (!td_resampler_start(to, width, height, err)) return false;
    if (config.input.has_animation) {
        to->image->foreign = true;
        return td_fail(err, TD_INVALID, "it is an animation; send one frame");
    }

    size_t row_bytes = width * TD_PIXEL_BYTES;
    uint8_t *rows = malloc(height * row_bytes + TD_ROW_SLACK_BYTES);
    if (!rows) return check(VP8_STATUS_OUT_OF_MEMORY, err);
    config.output.colorspace = MODE_RGBA;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){rows, (int)row_bytes, height * row_bytes};
    bool ok = check(WebPDecode(bytes, file.len, &config), err);
    for (int y = to->y.start; ok && y < to->y.end; y++)
        td_resampler_push(to, rows + (size_t)y * row_bytes + to->x.start * TD_PIXEL_BYTES);
    free(rows);
    return ok;
}
