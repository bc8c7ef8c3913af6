/* A growing list of tokens. All zeros is an empty one. */
#pragma once

#include <stdlib.h>
#include <string.h>
#include <torchd/plugin.h>

#include "base/mem.h"

typedef struct {
    int32_t *ids;
    uint32_t count, room;
} td_tokens;

static inline void td_tokens_add(td_tokens *t, const int32_t *ids, uint32_t count) {
    if (!count) return;
    if (t->room - t->count < count) {
        t->room = TD_MAX(t->count + count, 2 * t->room);
        t->ids = td_realloc(t->ids, t->room * sizeof *ids);
    }
    memcpy(t->ids + t->count, ids, count * sizeof *ids);
    t->count += count;
}

static inline void td_tokens_fini(td_tokens *t) {
    free(t->ids);
    *t = (td_tokens){0};
}

/* A plug-in's language model, loaded. */
typedef struct {
    td_plugin_language api;
    void *model;
    uint32_t slots;
} td_language;
