#include "tensor/dtype.h"

#include <assert.h>
#include <math.h>

#include "base/mem.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an integer's low bytes come first");

static const td_dtype_info DTYPES[] = {
    [TD_BOOL] = {"BOOL", 1, TD_FAMILY_BOOL, 1, 0},
    [TD_UINT8] = {"UINT8", 1, TD_FAMILY_UNSIGNED, UINT8_MAX, 0},
    [TD_UINT16] = {"UINT16", 2, TD_FAMILY_UNSIGNED, UINT16_MAX, 0},
    [TD_UINT32] = {"UINT32", 4, TD_FAMILY_UNSIGNED, UINT32_MAX, 0},
    [TD_UINT64] = {"UINT64", 8, TD_FAMILY_UNSIGNED, UINT64_MAX, 0},
    [TD_INT8] = {"INT8", 1, TD_FAMILY_SIGNED, INT8_MAX, 0},
    [TD_INT16] = {"INT16", 2, TD_FAMILY_SIGNED, INT16_MAX, 0},
    [TD_INT32] = {"INT32", 4, TD_FAMILY_SIGNED, INT32_MAX, 0},
    [TD_INT64] = {"INT64", 8, TD_FAMILY_SIGNED, INT64_MAX, 0},
    [TD_FP16] = {"FP16", 2, TD_FAMILY_FLOAT, 0, 1e-2},
    [TD_BF16] = {"BF16", 2, TD_FAMILY_FLOAT, 0, 4e-2},
    [TD_FP32] = {"FP32", 4, TD_FAMILY_FLOAT, 0, 1e-4},
    [TD_FP64] = {"FP64", 8, TD_FAMILY_FLOAT, 0, 1e-6},
    [TD_BYTES] = {"BYTES", sizeof(td_plugin_bytes), TD_FAMILY_BYTES, 0, 0},
};

static const char OUT_OF_RANGE[] = "out of range";

const td_dtype_info *td_dtype_about(td_dtype dtype) {
    return dtype >= TD_BOOL && dtype <= TD_BYTES ? &DTYPES[dtype] : NULL;
}

const char *td_dtype_name(td_dtype dtype) {
    return dtype == TD_ANY_TYPE ? "ANY" : DTYPES[dtype].name;
}

bool td_dtype_find(td_dtype_family family, size_t bytes, td_dtype *dtype) {
    for (*dtype = TD_BOOL; *dtype <= TD_BYTES; ++*dtype)
        if (DTYPES[*dtype].family == family && DTYPES[*dtype].bytes == bytes) return true;
    return false;
}

double td_number_real(td_number number) {
    if (number.kind == TD_NUMBER_REAL) return number.real;
    return number.kind == TD_NUMBER_SIGNED ? (double)number.i : (double)number.u;
}

/* FP16 and BF16 differ only in how they share 15 bits between exponent and fraction. */
typedef struct {
    int fraction_bits, bias;
    unsigned infinity;
} half_format;

static half_format half_of(td_dtype dtype) {
    return dtype == TD_FP16 ? (half_format){10, 15, 0x7C00} : (half_format){7, 127, 0x7F80};
}

static double half_decode(half_format f, uint16_t bits) {
    unsigned magnitude = bits & 0x7FFFU, one = 1U << f.fraction_bits;
    int exponent = (int)(magnitude >> f.fraction_bits);
    double value;
    if (magnitude >= f.infinity) {
        value = magnitude == f.infinity ? INFINITY : NAN;
    } else {
        unsigned digits = magnitude % one + (exponent ? one : 0);
        value = ldexp(digits, TD_MAX(exponent, 1) - f.bias - f.fraction_bits);
    }
    return bits & 0x8000U ? -value : value;
}

/* False if a finite value would round to infinity. */
static bool half_encode(half_format f, double value, uint16_t *bits) {
    unsigned magnitude = 0;
    if (!isfinite(value)) {
        magnitude = isnan(value) ? 0x7FFF : f.infinity;
    } else if (value != 0) {
        int exponent = TD_MAX(ilogb(value), 1 - f.bias);
        unsigned digits = (unsigned)rint(ldexp(fabs(value), f.fraction_bits - exponent));
        /* The leading one, and any carry from rounding, add to the exponent's field. */
        magnitude = ((unsigned)(exponent + f.bias - 1) << f.fraction_bits) + digits;
        if (magnitude >= f.infinity) return false;
    }
    *bits = (uint16_t)(magnitude | (signbit(value) ? 0x8000U : 0));
    return true;
}

/* With constant sizes, each copy compiles to one move. */
static void copy_element(void *to, const void *from, size_t bytes) {
    switch (bytes) {
    case 1:
        memcpy(to, from, 1);
        break;
    case 2:
        memcpy(to, from, 2);
        break;
    case 4:
        memcpy(to, from, 4);
        break;
    default:
        memcpy(to, from, 8);
    }
}

static double load_real(td_dtype dtype, const void *from) {
    if (dtype == TD_FP32) {
        float single;
        memcpy(&single, from, sizeof single);
        return single;
    }
    if (dtype == TD_FP64) {
        double real;
        memcpy(&real, from, sizeof real);
        return real;
    }
    uint16_t bits;
    memcpy(&bits, from, sizeof bits);
    return half_decode(half_of(dtype), bits);
}

td_number td_dtype_load(td_dtype dtype, const void *from) {
    const td_dtype_info *info = &DTYPES[dtype];
    if (info->family == TD_FAMILY_FLOAT)
        return (td_number){.kind = TD_NUMBER_REAL, .real = load_real(dtype, from)};
    uint64_t bits = 0;
    copy_element(&bits, from, info->bytes);
    if (info->family != TD_FAMILY_SIGNED) return (td_number){.kind = TD_NUMBER_UNSIGNED, .u = bits};
    return (td_number){.kind = TD_NUMBER_SIGNED, .u = bits > info->max ? bits | ~info->max : bits};
}

static const char *store_real(td_dtype dtype, double real, void *to) {
    if (dtype == TD_FP32) {
        float single = (float)real;
        if (isinf(single) && !isinf(real)) return OUT_OF_RANGE;
        memcpy(to, &single, sizeof single);
    } else if (dtype == TD_FP64) {
        memcpy(to, &real, sizeof real);
    } else {
        uint16_t bits;
        if (!half_encode(half_of(dtype), real, &bits)) return OUT_OF_RANGE;
        memcpy(to, &bits, sizeof bits);
    }
    return NULL;
}

const char *td_dtype_store(td_dtype dtype, td_number number, void *to) {
    const td_dtype_info *info = &DTYPES[dtype];
    if (info->family == TD_FAMILY_FLOAT) return store_real(dtype, td_number_real(number), to);
    if (number.kind == TD_NUMBER_REAL) {
        if (!isfinite(number.real) || number.real != trunc(number.real)) return "not an integer";
        /* From here on a double skips integers, so this may not be the one that was meant. */
        if (fabs(number.real) >= 0x1p53) return "too large to be an exact integer";
        number = (td_number){.kind = TD_NUMBER_SIGNED, .i = (int64_t)number.real};
    }
    bool negative = number.kind == TD_NUMBER_SIGNED && number.i < 0;
    if (negative && info->family != TD_FAMILY_SIGNED) return OUT_OF_RANGE;
    if ((negative ? ~number.u : number.u) > info->max) return OUT_OF_RANGE;
    copy_element(to, &number.u, info->bytes);
    return NULL;
}
