/* The spans of one step: room for one in each slot, and the pointers that a plug-in takes. */
#pragma once

#include "language/tokens.h"

typedef struct {
    td_plugin_span *items, **pointers;
} td_step_spans;

static inline void td_step_spans_init(td_step_spans *s, uint32_t slots) {
    s->items = td_calloc(slots, sizeof(td_plugin_span));
    s->pointers = td_calloc(slots, sizeof(td_plugin_span *));
    for (uint32_t i = 0; i < slots; i++) s->pointers[i] = &s->items[i];
}

static inline void td_step_spans_fini(td_step_spans *s) {
    free(s->items);
    free(s->pointers);
}
