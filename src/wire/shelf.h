/* Shared memory for a native worker's large inputs, after the gate and in the same file. A value
 * there is copied once, where the socket would copy it four times. Only the server writes it, and
 * only for a worker that holds no other batch. */
#pragma once

#include "wire/gate.h"

enum {
    TD_SHELF_OFFSET = 4096,
    TD_SHELF_BYTES = 16 << 20,
    /* With a page to spare, since the JSON parser reads past a value's end. */
    TD_SHARED_BYTES = TD_SHELF_OFFSET + TD_SHELF_BYTES + 4096,
    TD_SHELF_MIN_VALUE_BYTES = 32 << 10,
    TD_SHELF_ALIGNMENT = 64,
};

static inline char *td_shelf_of(td_gate *gate) {
    return (char *)gate + TD_SHELF_OFFSET;
}
