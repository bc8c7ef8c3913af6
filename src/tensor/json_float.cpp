/* A float's text is that of std::to_chars, which takes a tenth of a small transformer's time to
 * print its output. For the usual magnitudes, Dragonbox's digits are laid out here instead. */
#include <algorithm>
#include <charconv>
#include <cmath>
#include <dragonbox/dragonbox.h>

#include "tensor/json.h"

namespace {

__extension__ typedef unsigned __int128 block; /* of characters */

enum { MOST_DIGITS = 9, BLOCK_BYTES = sizeof(block) };
static_assert(TD_JSON_NUMBER_BYTES >= 1 + MOST_DIGITS + 1 + BLOCK_BYTES);
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

/* One digit in each byte, the first in the lowest. Each step halves every group at once. */
uint64_t eight_digits(uint32_t value) {
    uint64_t fours = value / 10000 | uint64_t{value % 10000} << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007F0000007F;
    uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000F000F000F000F;
    return tens | (twos - tens * 10) << 8;
}

} // namespace

char *td_json_print_float(char *to, float value) {
    float size = std::fabs(value);
    /* Outside these, an exponent can be shorter. */
    if (!(size >= 1e-3F && size < 1e5F) || size == static_cast<float>(static_cast<int>(size)))
        return std::to_chars(to, to + TD_JSON_NUMBER_BYTES, value).ptr;

    auto decimal = jkj::dragonbox::to_decimal(size, jkj::dragonbox::policy::sign::ignore);
    uint32_t ninth = decimal.significand / 100000000;
    uint64_t rest = eight_digits(decimal.significand % 100000000);
    int count = ninth ? int{MOST_DIGITS} : 8 - __builtin_ctzll(rest) / 8;
    /* Zeros lead, to stand before and after the point of a number under 1. */
    const uint64_t zeros = 0x3030303030303030;
    block padded = block{rest | zeros} << 64 | uint64_t{ninth} << 56 | zeros;

    int after = -decimal.exponent, before = std::max(count - after, 1);
    block whole = padded >> 8 * (BLOCK_BYTES - after - before);
    block fraction = padded >> 8 * (BLOCK_BYTES - after);
    *to = '-';
    to += value < 0;
    /* Whole blocks are copied faster than exact lengths. */
    memcpy(to, &whole, sizeof(uint64_t));
    to[before] = '.';
    memcpy(to + before + 1, &fraction, sizeof fraction);
    return to + before + 1 + after;
}
