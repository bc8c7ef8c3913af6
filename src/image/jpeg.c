#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "image/decoders.h"

/* Colour is interpolated from its neighbours, so the columns at the edge of a cropped decoding
 * differ from those of a whole one. This many more keep that away from the ones that count. */
enum { EDGE_COLUMNS = 8 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf failed;
    td_resampler *to;
    td_error *err;
} decoder;

static _Noreturn void on_error(j_common_ptr jpeg) {
    decoder *d = jpeg->client_data;
    int code = d->errors.msg_code;
    char text[JMSG_LENGTH_MAX];
    d->errors.format_message(jpeg, text);
    d->to->image->foreign = code == JERR_SOF_UNSUPPORTED;
    td_fail(d->err, code == JERR_OUT_OF_MEMORY ? TD_OUT_OF_MEMORY : TD_INVALID, "%s",
            code == JWRN_JPEG_EOF ? TD_IMAGE_CUT_SHORT : text);
    longjmp(d->failed, 1);
}

/* Like Pillow, put up with damage but not with a missing end, which libjpeg would paint grey. */
static void on_message(j_common_ptr jpeg, int level) {
    if (level < 0 && jpeg->err->msg_code == JWRN_JPEG_EOF) on_error(jpeg);
}

/* Each scan of a progressive file costs a few bytes, and a pass over the whole image. */
static void on_progress(j_common_ptr jpeg) {
    decoder *d = jpeg->client_data;
    if (d->jpeg.input_scan_number <= TD_IMAGE_MAX_JPEG_SCANS) return;
    td_fail(d->err, TD_INVALID, "it has more than %d scans", TD_IMAGE_MAX_JPEG_SCANS);
    longjmp(d->failed, 1);
}

/* The inks are stored inverted, as Adobe's programs write them and Pillow always assumes. */
static void cmyk_to_rgb(uint8_t *pixel, int count) {
    for (; count > 0; count--, pixel += TD_PIXEL_BYTES) {
        for (int c = 0; c < 3; c++) {
            int ink = (255 - pixel[c]) * pixel[3] + 128;
            pixel[c] = (uint8_t)(pixel[3] - (((ink >> 8) + ink) >> 8));
        }
    }
}

/* The rows below the crop are decoded only to learn whether a file with no end marker has them. */
static void check_end(struct jpeg_decompress_struct *jpeg, uint8_t *row) {
    const struct jpeg_source_mgr *rest = jpeg->src;
    if (jpeg->unread_marker == JPEG_EOI || jpeg_input_complete(jpeg) ||
        memmem(rest->next_input_byte, rest->bytes_in_buffer, "\xFF\xD9", 2))
        return;
    while (jpeg->output_scanline < jpeg->output_height) jpeg_read_scanlines(jpeg, &row, 1);
}

static bool read_rows(decoder *d, td_str file) {
    struct jpeg_decompress_struct *jpeg = &d->jpeg;
    td_resampler *to = d->to;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &d->progress;
    jpeg_mem_src(jpeg, (const unsigned char *)file.ptr, file.len);
    jpeg_read_header(jpeg, TRUE);
    if (!td_resampler_start(to, jpeg->image_width, jpeg->image_height, d->err)) return false;
    bool cmyk = jpeg->out_color_space == JCS_CMYK;
    if (!cmyk) jpeg->out_color_space = JCS_EXT_RGBX;
    jpeg_start_decompress(jpeg);

    JDIMENSION left = (JDIMENSION)TD_MAX(to->x.start - EDGE_COLUMNS, 0);
    JDIMENSION width = TD_MIN((JDIMENSION)to->x.end + EDGE_COLUMNS, jpeg->output_width) - left;
    jpeg_crop_scanline(jpeg, &left, &width); /* which widens it to whole blocks */
    uint8_t *row = td_arena_alloc(&to->scratch, width * TD_PIXEL_BYTES + TD_ROW_SLACK_BYTES);
    uint8_t *needed = row + ((JDIMENSION)to->x.start - left) * TD_PIXEL_BYTES;
    if (to->y.start) jpeg_skip_scanlines(jpeg, (JDIMENSION)to->y.start);
    for (int y = to->y.start; y < to->y.end; y++) {
        jpeg_read_scanlines(jpeg, &row, 1);
        if (cmyk) cmyk_to_rgb(needed, to->x.end - to->x.start);
        td_resampler_push(to, needed);
    }
    check_end(jpeg, row);
    return true;
}

static bool try_reading(decoder *d, td_str file) {
    if (setjmp(d->failed)) return false;
    return read_rows(d, file);
}

bool td_jpeg_decode(td_str file, td_resampler *to, td_error *err) {
    decoder d = {.progress.progress_monitor = on_progress, .to = to, .err = err};
    d.jpeg.err = jpeg_std_error(&d.errors);
    d.jpeg.client_data = &d;
    d.errors.error_exit = on_error;
    d.errors.emit_message = on_message;
    bool ok = try_reading(&d, file);
    jpeg_destroy_decompress(&d.jpeg);
    return ok;
}
