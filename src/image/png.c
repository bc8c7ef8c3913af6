#include <png.h>
#include <stdlib.h>

#include "image/decoders.h"

typedef struct {
    png_structp png;
    png_infop info;
    td_str rest;
    uint8_t *rows;
    td_resampler *to;
    td_error *err;
} decoder;

static void on_error(png_structp png, const char *message) {
    const decoder *d = png_get_error_ptr(png);
    td_fail(d->err, TD_INVALID, "%s", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message) {
    (void)png;
    (void)message;
}

static void on_read(png_structp png, png_bytep to, size_t bytes) {
    decoder *d = png_get_io_ptr(png);
    if (bytes > d->rest.len) png_error(png, TD_IMAGE_CUT_SHORT);
    memcpy(to, d->rest.ptr, bytes);
    d->rest = (td_str){d->rest.ptr + bytes, d->rest.len - bytes};
}

static bool read_rows(decoder *d) {
    png_structp png = d->png;
    td_resampler *to = d->to;
    png_set_read_fn(png, d, on_read);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours say more */
    /* Text and colour profiles change no pixel here, and could inflate to any size. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, d->info);
    size_t width = png_get_image_width(png, d->info), height = png_get_image_height(png, d->info);
    if (!td_resampler_start(to, width, height, d->err)) return false;
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    png_set_filler(png, 0, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, d->info);

    /* Only an interlaced image needs its rows kept from one pass to the next. */
    size_t row_bytes = png_get_rowbytes(png, d->info), kept = passes > 1 ? height : 1;
    d->rows = malloc(kept * row_bytes + TD_ROW_SLACK_BYTES);
    if (!d->rows) return td_fail(d->err, TD_OUT_OF_MEMORY, "there is no memory for its pixels");
    for (int pass = 1; pass <= passes; pass++) {
        for (int y = 0; y < (int)height; y++) {
            uint8_t *row = d->rows + (size_t)y % kept * row_bytes;
            png_read_row(png, row, NULL);
            if (pass == passes && y >= to->y.start && y < to->y.end)
                td_resampler_push(to, row + to->x.start * TD_PIXEL_BYTES);
        }
    }
    return true;
}

static bool try_reading(decoder *d) {
    if (setjmp(png_jmpbuf(d->png))) return false;
    return read_rows(d);
}

bool td_png_decode(td_str file, td_resampler *to, td_error *err) {
    decoder d = {.rest = file, .to = to, .err = err};
    d.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &d, on_error, on_warning);
    d.info = png_create_info_struct(d.png);
    bool ok = d.info ? try_reading(&d) : td_fail(err, TD_OUT_OF_MEMORY, "libpng cannot start");
    png_destroy_read_struct(&d.png, &d.info, NULL);
    free(d.rows);
    return ok;
}
