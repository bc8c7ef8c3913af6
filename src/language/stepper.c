#include "language/stepper.h"

/* Room to leave each running sequence when another starts, so that none is put off at once. */
enum { HEADROOM_TOKENS = 16 };

void td_stepper_init(td_stepper *s, const td_language *language) {
    uint32_t slots = language->slots;
    *s = (td_stepper){.language = language,
                      .advanced = td_calloc(slots, sizeof(td_generation *)),
                      .members = td_calloc(slots, sizeof(td_generation *))};
    td_step_spans_init(&s->spans, slots);
    td_cache_init(&s->cache, language);
    td_sampler_init(&s->sampler, language->api.vocabulary_size);
    td_list_init(&s->waiting);
    td_list_init(&s->running);
}

void td_stepper_fini(td_stepper *s) {
    td_cache_fini(&s->cache);
    td_sampler_fini(&s->sampler);
    free(s->advanced);
    free(s->members);
    td_step_spans_fini(&s->spans);
}

void td_generation_fini(td_generation *g) {
    td_tokens_fini(&g->tokens);
    td_text_stream_fini(&g->text);
}

void td_stepper_add(td_stepper *s, td_generation *g) {
    g->prompt_count = g->tokens.count;
    td_list_append(&s->waiting, &g->link);
}

void td_stepper_remove(td_stepper *s, td_generation *g) {
    td_list_remove(&g->link);
    if (g->has_slot) td_cache_release(&s->cache, g->slot);
    g->has_slot = false;
}

static uint32_t unread(const td_stepper *s, const td_generation *g) {
    return g->tokens.count - s->cache.slots[g->slot].tokens.count;
}

/* The cells that the running sequences have, or need for the tokens that they have. */
static uint64_t promised(const td_stepper *s) {
    uint64_t cells = s->cache.pinned;
    TD_EACH(td_generation, g, &s->running, link) cells += unread(s, g);
    return cells;
}

static void put_off_what_does_not_fit(td_stepper *s) {
    while (promised(s) > s->cache.capacity) {
        td_generation *youngest = TD_CONTAINER(s->running.prev, td_generation, link);
        td_stepper_remove(s, youngest);
        td_list_insert_before(s->waiting.next, &youngest->link);
        s->counts.preempted++;
    }
}

static bool start(td_stepper *s, td_generation *g) {
    td_cache *cache = &s->cache;
    if (cache->busy_slots == s->language->slots ||
        promised(s) + td_cache_cost(cache, &g->tokens) + HEADROOM_TOKENS * cache->busy_slots >
            cache->capacity)
        return false;
    td_list_remove(&g->link);
    td_list_append(&s->running, &g->link);
    g->slot = td_cache_take(cache, &g->tokens);
    g->has_slot = true;
    if (!g->has_started) {
        g->reused_count = g->tokens.count - unread(s, g);
        s->counts.read += g->prompt_count;
        s->counts.reused += g->reused_count;
    }
    g->has_started = true;
    return true;
}

/* Returns how much of `budget` is left. A lone token is within its slot's own share. */
static uint32_t join(td_stepper *s, td_generation *g, uint32_t budget) {
    uint32_t left = unread(s, g), count = left == 1 ? 1 : TD_MIN(left, budget);
    if (!count) return budget;
    uint32_t first = g->tokens.count - left;
    s->spans.items[s->member_count] = (td_plugin_span){.size = sizeof(td_plugin_span),
                                                       .slot = g->slot,
                                                       .tokens = g->tokens.ids,
                                                       .start = first,
                                                       .end = first + count,
                                                       .wants_output = count == left};
    s->members[s->member_count++] = g;
    return left == 1 ? budget : budget - count;
}

static void plan(td_stepper *s) {
    uint32_t budget = s->language->api.prompt_chunk;
    s->member_count = 0;
    put_off_what_does_not_fit(s);
    TD_EACH(td_generation, g, &s->running, link) {
        if (!g->suspect) continue;
        join(s, g, budget);
        return;
    }
    TD_EACH(td_generation, g, &s->running, link) budget = join(s, g, budget);
    /* A sequence takes its slot only when its turn to be read has come: by then the cache holds the
     * prompts before it, which may start alike. */
    TD_EACH(td_generation, g, &s->waiting, link) {
        if (!budget || !start(s, g)) break;
        budget = join(s, g, budget);
    }
}

static td_ending write_token(td_stepper *s, td_generation *g, const float *logits) {
    const td_language *l = s->language;
    int32_t token =
        td_sampler_choose(&s->sampler, &g->sampling, logits, &g->tokens, g->prompt_count);
    if (token < 0) return TD_NO_NUMBERS;
    td_tokens_add(&g->tokens, &token, 1);
    s->counts.written++;
    if (!g->ignores_end && l->api.ends_text(l->model, token)) return TD_STOPPED;
    td_plugin_bytes piece = l->api.piece(l->model, token);
    if (!td_text_stream_add(&g->text, (td_str){piece.ptr, piece.len})) return TD_STOPPED;
    return td_generation_written(g) == g->max_written ? TD_OUT_OF_TOKENS : TD_GOING_ON;
}

static void advance(td_stepper *s, td_generation *g, td_ending ending) {
    g->ending = ending;
    g->suspect = false;
    s->advanced[s->advanced_count++] = g;
}

void td_stepper_step(td_stepper *s) {
    const td_language *l = s->language;
    s->advanced_count = 0;
    plan(s);
    if (!s->member_count) return;
    uint32_t tokens = 0;
    for (uint32_t i = 0; i < s->member_count; i++)
        tokens += s->spans.items[i].end - s->spans.items[i].start;
    td_cache_make_room(&s->cache, tokens);
    s->status = l->api.step(l->model, s->spans.pointers, s->member_count);
    for (uint32_t i = 0; i < s->member_count && !s->status; i++)
        if (s->spans.items[i].wants_output && !s->spans.items[i].output)
            s->status = TD_PLUGIN_FAILED;

    for (uint32_t i = 0; i < s->member_count; i++) {
        td_generation *g = s->members[i];
        const td_plugin_span *span = &s->spans.items[i];
        if (s->status) {
            td_cache_cut(&s->cache, g->slot, 0);
            g->suspect = true;
            if (s->member_count == 1) advance(s, g, TD_STEP_FAILED);
            continue;
        }
        td_cache_add(&s->cache, g->slot, g->tokens.ids + span->start, span->end - span->start);
        if (span->wants_output) advance(s, g, write_token(s, g, span->output));
    }
    for (uint32_t i = 0; i < s->advanced_count; i++) {
        if (!s->advanced[i]->ending) continue;
        td_text_stream_end(&s->advanced[i]->text);
        td_stepper_remove(s, s->advanced[i]);
    }
}
