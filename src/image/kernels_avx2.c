/* AVX2 multiplies 16-bit numbers fastest, and a weight has 22 bits. Rounding it would change
 * pixels, so `across` splits it into two halves, sums with each, and joins the sums. */
#include "image/kernels.h"

#ifdef __x86_64__

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

enum { LOW_BITS = 11, TAPS = TD_ACROSS_TAP_STEP };

/* Each four weights become their four high halves and their four low ones. */
static void arrange(td_axis *axis) {
    int32_t *end = axis->weights + (size_t)axis->count * (size_t)axis->taps;
    for (int32_t *weights = axis->weights; weights < end; weights += TAPS) {
        int16_t halves[2][TAPS];
        for (int i = 0; i < TAPS; i++) {
            halves[0][i] = (int16_t)(weights[i] >> LOW_BITS);
            halves[1][i] = (int16_t)(weights[i] & ((1 << LOW_BITS) - 1));
        }
        memcpy(weights, halves, sizeof halves);
    }
}

static inline AVX2 __m256i levels_of(__m256i sums) {
    __m256i half = _mm256_set1_epi32(1 << (TD_WEIGHT_BITS - 1));
    return _mm256_srai_epi32(_mm256_add_epi32(sums, half), TD_WEIGHT_BITS);
}

typedef struct {
    __m256i high, low; /* two partial sums for each colour: r r g g | b b 0 0 */
} pixel_sums;

static inline AVX2 void add_taps(pixel_sums *sums, const uint8_t *pixels, const int32_t *weights) {
    const __m256i by_color =
        _mm256_setr_epi8(0, -1, 4, -1, 8, -1, 12, -1, 1, -1, 5, -1, 9, -1, 13, -1, /* r, g */
                         2, -1, 6, -1, 10, -1, 14, -1, -1, -1, -1, -1, -1, -1, -1, -1 /* b */);
    __m256i both_lanes = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)pixels));
    __m256i levels = _mm256_shuffle_epi8(both_lanes, by_color);
    int64_t high, low;
    memcpy(&high, weights, sizeof high);
    memcpy(&low, weights + TAPS / 2, sizeof low);
    sums->high = _mm256_add_epi32(sums->high, _mm256_madd_epi16(levels, _mm256_set1_epi64x(high)));
    sums->low = _mm256_add_epi32(sums->low, _mm256_madd_epi16(levels, _mm256_set1_epi64x(low)));
}

static inline AVX2 __m256i join(pixel_sums sums) {
    return _mm256_add_epi32(_mm256_slli_epi32(sums.high, LOW_BITS), sums.low);
}

static AVX2 void across(const td_axis *axis, const uint8_t *row, uint8_t *to) {
    const size_t taps = (size_t)axis->taps;
    const int places = td_round_up(axis->count, TD_AXIS_STEP);
    const int *first = axis->first;
    const int32_t *weights = axis->weights;
    for (int i = 0; i < places; i += 4, weights += 4 * taps, to += 4 * TD_PIXEL_BYTES) {
        pixel_sums a = {0}, b = {0}, c = {0}, d = {0};
        for (size_t tap = 0; tap < taps; tap += TAPS) {
            const uint8_t *pixels = row + tap * TD_PIXEL_BYTES;
            add_taps(&a, pixels + (size_t)first[i] * TD_PIXEL_BYTES, weights + tap);
            add_taps(&b, pixels + (size_t)first[i + 1] * TD_PIXEL_BYTES, weights + taps + tap);
            add_taps(&c, pixels + (size_t)first[i + 2] * TD_PIXEL_BYTES, weights + 2 * taps + tap);
            add_taps(&d, pixels + (size_t)first[i + 3] * TD_PIXEL_BYTES, weights + 3 * taps + tap);
        }
        __m256i words = _mm256_packs_epi32(levels_of(_mm256_hadd_epi32(join(a), join(b))),
                                           levels_of(_mm256_hadd_epi32(join(c), join(d))));
        __m256i bytes = _mm256_packus_epi16(words, words); /* r g, four times | b 0, four times */
        _mm_storeu_si128((void *)to, _mm_unpacklo_epi16(_mm256_castsi256_si128(bytes),
                                                        _mm256_extracti128_si256(bytes, 1)));
    }
}

static inline AVX2 __m256i add_row(__m256i sums, const uint8_t *bytes, __m256i weight) {
    __m256i levels = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)bytes));
    return _mm256_add_epi32(sums, _mm256_mullo_epi32(levels, weight));
}

static AVX2 void down(const uint8_t *const *rows, const int32_t *weights, int taps, int pixels,
                      uint8_t *to) {
    const __m256i in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    for (int at = 0; at < pixels * TD_PIXEL_BYTES; at += (int)sizeof(__m256i)) {
        __m256i a = {0}, b = {0}, c = {0}, d = {0};
        for (int tap = 0; tap < taps; tap++) {
            __m256i weight = _mm256_set1_epi32(weights[tap]);
            a = add_row(a, rows[tap] + at, weight);
            b = add_row(b, rows[tap] + at + 8, weight);
            c = add_row(c, rows[tap] + at + 16, weight);
            d = add_row(d, rows[tap] + at + 24, weight);
        }
        __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(levels_of(a), levels_of(b)),
                                            _mm256_packs_epi32(levels_of(c), levels_of(d)));
        _mm256_storeu_si256((void *)(to + at), _mm256_permutevar8x32_epi32(bytes, in_order));
    }
}

const td_kernels *td_avx2_kernels(void) {
    static const td_kernels kernels = {arrange, across, down};
    return __builtin_cpu_supports("avx2") ? &kernels : NULL;
}

#else

const td_kernels *td_avx2_kernels(void) {
    return NULL;
}

#endif
