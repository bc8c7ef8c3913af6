/* The books of a model's key-value cache: which tokens each slot holds, and what room is left.
 *
 * A slot is busy while a sequence has it. Afterwards it keeps its tokens, for a later prompt that
 * starts alike, until their room is needed. A cell is one token's room; slots that share a prefix
 * share its cells, and a cell is pinned while a busy slot holds it. */
#pragma once

#include <stdbool.h>

#include "language/tokens.h"

typedef struct {
    td_tokens tokens, cells; /* side by side */
    bool busy;
    uint64_t released_at;
} td_slot;

typedef struct {
    uint16_t holders, pins;
} td_cell;

typedef struct {
    const td_language *language;
    td_slot *slots;
    td_cell *cells;
    td_tokens free_cells; /* given back; those from `fresh_cell` on were never used */
    uint32_t fresh_cell;
    uint32_t capacity, used, pinned, busy_slots;
    uint64_t releases;
} td_cache;

void td_cache_init(td_cache *c, const td_language *language);
void td_cache_fini(td_cache *c);

/* The most cells that the sequence would newly pin, once it is read. */
uint32_t td_cache_cost(const td_cache *c, const td_tokens *sequence);
/* Some slot must be idle. The one returned is busy, and holds as much of the sequence as any did,
 * short of its last token: that must be read for its logits. */
uint32_t td_cache_take(td_cache *c, const td_tokens *sequence);
void td_cache_release(td_cache *c, uint32_t slot);
/* Has the model forget what idle slots hold, the oldest first, until that many cells are free. */
void td_cache_make_room(td_cache *c, uint32_t cells);
/* The model has read these into a busy slot. */
void td_cache_add(td_cache *c, uint32_t slot, const int32_t *tokens, uint32_t count);
/* The model may keep fewer than `count`. */
void td_cache_cut(td_cache *c, uint32_t slot, uint32_t count);
