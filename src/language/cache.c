#include "language/cache.h"

#include <assert.h>

void td_cache_init(td_cache *c, const td_language *language) {
    const td_plugin_language *api = &language->api;
    *c = (td_cache){
        .language = language,
        .slots = td_calloc(language->slots, sizeof(td_slot)),
        .capacity = api->keep ? api->cache_tokens : language->slots * api->context_tokens,
    };
    c->cells = td_calloc(c->capacity, sizeof(td_cell));
}

void td_cache_fini(td_cache *c) {
    for (uint32_t i = 0; i < c->language->slots; i++) {
        td_tokens_fini(&c->slots[i].tokens);
        td_tokens_fini(&c->slots[i].cells);
    }
    td_tokens_fini(&c->free_cells);
    free(c->slots);
    free(c->cells);
}

static void pin(td_cache *c, int32_t cell) {
    c->pinned += c->cells[cell].pins++ == 0;
}

static void unpin(td_cache *c, int32_t cell) {
    c->pinned -= --c->cells[cell].pins == 0;
}

static void hold(td_cache *c, td_slot *slot, int32_t token, int32_t cell) {
    td_tokens_add(&slot->tokens, &token, 1);
    td_tokens_add(&slot->cells, &cell, 1);
    c->used += c->cells[cell].holders++ == 0;
    if (slot->busy) pin(c, cell);
}

void td_cache_add(td_cache *c, uint32_t slot, const int32_t *tokens, uint32_t count) {
    assert(count <= c->capacity - c->used);
    td_tokens *spare = &c->free_cells;
    for (uint32_t i = 0; i < count; i++)
        hold(c, &c->slots[slot], tokens[i],
             spare->count ? spare->ids[--spare->count] : (int32_t)c->fresh_cell++);
}

void td_cache_cut(td_cache *c, uint32_t slot, uint32_t count) {
    const td_language *l = c->language;
    td_slot *s = &c->slots[slot];
    /* Even an empty slot is emptied: a step that failed may have left something there. */
    if (count && count == s->tokens.count) return;
    uint32_t kept = l->api.keep ? l->api.keep(l->model, slot, count) : 0;
    for (kept = TD_MIN(kept, count); s->tokens.count > kept; s->tokens.count--) {
        int32_t cell = s->cells.ids[--s->cells.count];
        if (s->busy) unpin(c, cell);
        if (--c->cells[cell].holders) continue;
        td_tokens_add(&c->free_cells, &cell, 1);
        c->used--;
    }
}

typedef struct {
    uint32_t slot, count;
} prefix;

static prefix longest_prefix(const td_cache *c, const td_tokens *sequence) {
    prefix best = {0};
    for (uint32_t i = 0; c->language->api.keep && i < c->language->slots; i++) {
        const td_slot *slot = &c->slots[i];
        if (slot->busy && !c->language->api.share) continue;
        uint32_t same = 0, most = TD_MIN(slot->tokens.count, sequence->count - 1);
        while (same < most && slot->tokens.ids[same] == sequence->ids[same]) same++;
        /* Among equals a busy one, whose cells are pinned already. */
        if (same > best.count || (same == best.count && slot->busy)) best = (prefix){i, same};
    }
    return best;
}

uint32_t td_cache_cost(const td_cache *c, const td_tokens *sequence) {
    prefix found = longest_prefix(c, sequence);
    return sequence->count - (c->slots[found.slot].busy ? found.count : 0);
}

/* `slots` if there is none. */
static uint32_t oldest_idle(const td_cache *c, bool with_tokens) {
    uint32_t none = c->language->slots, oldest = none;
    for (uint32_t i = 0; i < none; i++) {
        const td_slot *slot = &c->slots[i];
        if (slot->busy || (with_tokens && !slot->tokens.count)) continue;
        if (oldest == none || slot->released_at < c->slots[oldest].released_at) oldest = i;
    }
    return oldest;
}

uint32_t td_cache_take(td_cache *c, const td_tokens *sequence) {
    const td_language *l = c->language;
    prefix found = longest_prefix(c, sequence);
    const td_slot *source = &c->slots[found.slot];
    /* A slot that has only its start in common belongs to a conversation that may go on. */
    bool continues = found.count && !source->busy && 2 * found.count >= source->tokens.count;
    uint32_t chosen = continues ? found.slot : oldest_idle(c, false);
    assert(chosen < l->slots);
    td_slot *slot = &c->slots[chosen];
    td_cache_cut(c, chosen, slot == source ? found.count : 0);
    if (slot != source && found.count && l->api.share) {
        l->api.share(l->model, found.slot, chosen, found.count);
        for (uint32_t i = 0; i < found.count; i++)
            hold(c, slot, source->tokens.ids[i], source->cells.ids[i]);
    }
    for (uint32_t i = 0; i < slot->cells.count; i++) pin(c, slot->cells.ids[i]);
    slot->busy = true;
    c->busy_slots++;
    return chosen;
}

void td_cache_release(td_cache *c, uint32_t slot) {
    td_slot *s = &c->slots[slot];
    for (uint32_t i = 0; i < s->cells.count; i++) unpin(c, s->cells.ids[i]);
    s->busy = false;
    s->released_at = ++c->releases;
    c->busy_slots--;
    if (!c->language->api.keep) td_cache_cut(c, slot, 0);
}

void td_cache_make_room(td_cache *c, uint32_t cells) {
    assert(cells <= c->capacity - c->pinned);
    while (c->capacity - c->used < cells) {
        uint32_t slot = oldest_idle(c, true), missing = cells - (c->capacity - c->used);
        uint32_t held = c->slots[slot].tokens.count;
        td_cache_cut(c, slot, held - TD_MIN(held, missing));
    }
}
