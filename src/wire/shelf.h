/* Shared memory for large inputs and answers, after the gate and in the same file. A value there is
 * copied once on each side, and the kernel finds no pages for it. Batches take its two halves in
 * turn, so that one can be filled while the other is in use. docs/wire.md has the rules. */
#pragma once

#include "wire/gate.h"

enum {
    TD_SHELF_OFFSET = 4096,
    TD_SHELF_BYTES = 16 << 20,
    TD_SHELF_HALF_BYTES = TD_SHELF_BYTES / 2,
    /* With a page to spare, since the JSON parser reads past a value's end. */
    TD_SHARED_BYTES = TD_SHELF_OFFSET + TD_SHELF_BYTES + 4096,
    TD_SHELF_MIN_VALUE_BYTES = 32 << 10,
    TD_SHELF_ALIGNMENT = 64,
};

static inline char *td_shelf_of(td_gate *gate) {
    return (char *)gate + TD_SHELF_OFFSET;
}
