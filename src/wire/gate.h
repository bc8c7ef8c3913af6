/* The shared memory through which the server takes back batches that it sent ahead.
 * Each side stores its own word and then loads the other's, both sequentially consistent, so at
 * least one sees the other and no batch runs twice. docs/wire.md has the whole exchange. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    _Atomic uint64_t started;  /* written by the worker */
    _Atomic uint64_t recalled; /* written by the server */
    _Atomic uint64_t answered; /* by the server: the last batch that it has done with */
} td_gate;

/* Worker: whether the batch may run. */
static inline bool td_gate_enter(td_gate *gate, uint64_t batch_id) {
    atomic_store(&gate->started, batch_id);
    return batch_id > atomic_load(&gate->recalled);
}

/* Server: bars every batch up to `last_sent` that has not started; returns the last that has. */
static inline uint64_t td_gate_recall(td_gate *gate, uint64_t last_sent) {
    atomic_store(&gate->recalled, last_sent);
    return atomic_load(&gate->started);
}
