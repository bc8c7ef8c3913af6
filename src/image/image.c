#include "image/image.h"

#include <nettle/base64.h>

#include "image/decoders.h"

typedef struct {
    const char *name;
    size_t at;
    td_str magic;
    __typeof__(td_jpeg_decode) *decode; /* NULL for those that only Pillow reads */
} format;

#define MAGIC(text) \
    { text, sizeof(text) - 1 }

static const format FORMATS[] = {
    {"JPEG", 0, MAGIC("\xFF\xD8\xFF"), td_jpeg_decode},
    {"PNG", 0, MAGIC("\x89PNG"), td_png_decode},
    {"WebP", 8, MAGIC("WEBPVP8"), td_webp_decode},
    {"GIF", 0, MAGIC("GIF8"), NULL},
    {"BMP", 0, MAGIC("BM"), NULL},
    {"TIFF", 0, MAGIC("II*\0"), NULL},
    {"TIFF", 0, MAGIC("MM\0*"), NULL},
    {"TIFF", 0, MAGIC("II+\0"), NULL},
    {"TIFF", 0, MAGIC("MM\0+"), NULL},
    {"AVIF", 4, MAGIC("ftypavi"), NULL},
    {"HEIF", 4, MAGIC("ftypmif1"), NULL},
    {"JPEG 2000", 4, MAGIC("jP  "), NULL},
    {"JPEG 2000", 0, MAGIC("\xFF\x4F\xFF\x51"), NULL},
    {"PBM", 0, MAGIC("P1"), NULL},
    {"PGM", 0, MAGIC("P2"), NULL},
    {"PPM", 0, MAGIC("P3"), NULL},
    {"PBM", 0, MAGIC("P4"), NULL},
    {"PGM", 0, MAGIC("P5"), NULL},
    {"PPM", 0, MAGIC("P6"), NULL},
    {"ICO", 0, MAGIC("\0\0\1\0"), NULL},
    {"TGA", 0, MAGIC("\0\0\2\0"), NULL},
    {"TGA", 0, MAGIC("\0\0\12\0"), NULL},
    {"PCX", 0, MAGIC("\12\5\1"), NULL},
    {"PSD", 0, MAGIC("8BPS"), NULL},
    {"QOI", 0, MAGIC("qoif"), NULL},
    {"DDS", 0, MAGIC("DDS "), NULL},
    {"SGI", 0, MAGIC("\1\xDA"), NULL},
};

static const format *format_of(td_str file) {
    for (const format *f = FORMATS; f < FORMATS + TD_COUNT(FORMATS); f++)
        if (file.len >= f->at + f->magic.len &&
            !memcmp(file.ptr + f->at, f->magic.ptr, f->magic.len))
            return f;
    return NULL;
}

/* Empty if it is no base64. Line breaks, missing padding and a data URL's start are allowed. */
static td_str from_base64(td_str text, td_arena *arena) {
    text = td_str_trim(td_str_skip_bom(text));
    if (td_str_starts_i(text, "data:")) td_str_cut(&text, ',');
    size_t len = BASE64_DECODE_LENGTH(text.len);
    uint8_t *bytes = td_arena_alloc(arena, len);
    struct base64_decode_ctx state;
    base64_decode_init(&state);
    bool ok = base64_decode_update(&state, &len, bytes, text.len, text.ptr);
    return (td_str){(const char *)bytes, ok ? len : 0};
}

bool td_image_read(const td_image_recipe *recipe, td_str file, td_arena *arena, td_image *image,
                   td_error *err) {
    *image = (td_image){0};
    size_t sent_bytes = file.len;
    if (!format_of(file)) file = from_base64(file, arena);
    const format *f = format_of(file);
    if (!f)
        return td_fail(err, TD_INVALID,
                       "the %zu bytes of input are no JPEG, PNG or WebP image, nor one in base64 "
                       "(with curl, send a file with -T or --data-binary; -d damages it)",
                       sent_bytes);
    if (!f->decode) {
        image->foreign = true;
        return td_fail(err, TD_INVALID, "the image is a %s file; send JPEG, PNG or WebP", f->name);
    }
    td_resampler resampler = {.recipe = recipe, .arena = arena, .image = image};
    bool ok = f->decode(file, &resampler, err);
    td_resampler_fini(&resampler);
    return ok || td_error_prefix(err, "cannot read the %s image: ", f->name);
}
