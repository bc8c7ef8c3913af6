/* Each decoder starts the resampler once it knows the image's size, before it allocates for pixels,
 * and then pushes the rows that the resampler needs, as Pillow's convert("RGB") gives them. */
#pragma once

#include "image/resampler.h"

bool td_jpeg_decode(td_str file, td_resampler *to, td_error *err);
bool td_png_decode(td_str file, td_resampler *to, td_error *err);
bool td_webp_decode(td_str file, td_resampler *to, td_error *err);

#define TD_IMAGE_CUT_SHORT "the file is cut short"
