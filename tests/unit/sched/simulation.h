/* What the simulations share. */
#pragma once

#include "unit.h"

/* The same numbers for a seed on every machine. */
static inline uint64_t below(uint64_t *random, uint64_t bound) {
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return (*random >> 33) % bound;
}
