/* Random histories on a model whose next token depends on all that its cache holds. */
#include "language/stepper.h"
#include "unit.h"

enum { VOCABULARY = 5, CONTEXT = 40, SLOTS = 4, CHUNK = 7, REQUESTS = 30, POISON = 4 };

typedef struct {
    td_language language;
    bool keeps_only_whole; /* as a recurrent model does */
    uint32_t lengths[SLOTS];
    int32_t tokens[SLOTS][CONTEXT];
    uint32_t cells[SLOTS][CONTEXT], last_cell;
    float logits[SLOTS][VOCABULARY];
} model;

static uint32_t below(uint64_t *state, uint32_t limit) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*state >> 33) % limit;
}

static int32_t next_token(const int32_t *tokens, uint32_t count) {
    uint64_t state = 0;
    for (uint32_t i = 0; i < count; i++) state = state * 31 + (uint64_t)tokens[i] + 1;
    return (int32_t)below(&state, POISON);
}

static uint32_t cells_in_use(const model *m) {
    uint32_t count = 0;
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        for (uint32_t at = 0; at < m->lengths[slot]; at++) {
            bool counted = false;
            for (uint32_t other = 0; other < slot; other++)
                counted |= at < m->lengths[other] && m->cells[other][at] == m->cells[slot][at];
            count += !counted;
        }
    }
    return count;
}

static td_plugin_status step(void *state, td_plugin_span *const *spans, uint32_t count) {
    model *m = state;
    uint32_t prompt_tokens = 0;
    for (uint32_t i = 0; i < count; i++) {
        td_plugin_span *span = spans[i];
        uint32_t slot = span->slot, *length = &m->lengths[slot];
        if (!m->language.api.keep) *length = 0;
        if (m->language.api.keep) assert_int_equal(span->start, *length);
        assert_in_range(span->end, span->start + 1, CONTEXT);
        for (; *length < span->end; ++*length) {
            if (span->tokens[*length] == POISON) return TD_PLUGIN_FAILED;
            m->tokens[slot][*length] = span->tokens[*length];
            m->cells[slot][*length] = ++m->last_cell;
        }
        memset(m->logits[slot], 0, sizeof m->logits[slot]);
        m->logits[slot][next_token(m->tokens[slot], *length)] = 1;
        if (span->wants_output) span->output = m->logits[slot];
        prompt_tokens += span->end - span->start - 1;
    }
    assert_true(prompt_tokens < CHUNK);
    if (m->language.api.keep) assert_true(cells_in_use(m) <= m->language.api.cache_tokens);
    return TD_PLUGIN_OK;
}

static uint32_t keep(void *state, uint32_t slot, uint32_t count) {
    model *m = state;
    assert_true(count <= m->lengths[slot]);
    return m->lengths[slot] = m->keeps_only_whole && count < m->lengths[slot] ? 0 : count;
}

static void share(void *state, uint32_t from, uint32_t to, uint32_t count) {
    model *m = state;
    assert_true(m->lengths[to] == 0 && count <= m->lengths[from]);
    memcpy(m->tokens[to], m->tokens[from], sizeof m->tokens[to]);
    memcpy(m->cells[to], m->cells[from], sizeof m->cells[to]);
    m->lengths[to] = count;
}

static td_plugin_bytes piece(void *state, int32_t token) {
    (void)state;
    return (td_plugin_bytes){&"abcde"[token], 1};
}

static int ends_text(void *state, int32_t token) {
    (void)state, (void)token;
    return 0;
}

static void model_init(model *m, uint32_t cache_tokens) {
    *m = (model){.language = {.api = {.vocabulary_size = VOCABULARY,
                                      .context_tokens = CONTEXT,
                                      .cache_tokens = cache_tokens,
                                      .prompt_chunk = CHUNK,
                                      .piece = piece,
                                      .ends_text = ends_text,
                                      .step = step,
                                      .keep = keep,
                                      .share = share},
                              .model = m,
                              .slots = SLOTS}};
}

/* Its first `common` tokens are the same in all. */
static void add(td_stepper *s, td_generation *g, uint32_t length, uint32_t common, uint32_t most,
                uint64_t *random) {
    *g = (td_generation){.max_written = most, .sampling.repetition_penalty = 1};
    for (uint32_t i = 0; i < length; i++)
        td_tokens_add(&g->tokens, &(int32_t){i < common ? 1 : (int32_t)below(random, POISON)}, 1);
    td_stepper_add(s, g);
}

static void check_answer(const td_generation *g) {
    if (g->tokens.ids[g->prompt_count - 1] == POISON) {
        assert_int_equal(g->ending, TD_STEP_FAILED);
        return;
    }
    assert_int_equal(g->ending, TD_OUT_OF_TOKENS);
    assert_int_equal(g->text.ready.len, g->max_written);
    for (uint32_t i = 0; i < g->max_written; i++)
        assert_int_equal(g->text.ready.ptr[i],
                         'a' + next_token(g->tokens.ids, g->prompt_count + i));
}

static void run_history(uint64_t random, td_step_counts *sums) {
    model m;
    model_init(&m, CONTEXT + below(&random, 3 * CONTEXT));
    uint32_t kind = below(&random, 6);
    if (kind < 2) m.language.api.share = NULL;
    if (kind == 0) m.language.api.keep = NULL;
    m.keeps_only_whole = kind == 1;
    td_stepper s;
    td_stepper_init(&s, &m.language);
    td_generation all[REQUESTS];
    uint32_t added = 0, ended = 0;
    for (int steps = 0; ended < REQUESTS; steps++) {
        assert_true(steps < 100 * REQUESTS);
        while (added < REQUESTS && below(&random, 3) == 0) {
            uint32_t length = 1 + below(&random, 1 + below(&random, CONTEXT));
            td_generation *g = &all[added++];
            add(&s, g, length, below(&random, CONTEXT), 1 + below(&random, CONTEXT + 1 - length),
                &random);
            if (below(&random, 15) == 0) g->tokens.ids[length - 1] = POISON;
        }
        uint32_t leaver = below(&random, 5 * REQUESTS);
        if (leaver < added && td_linked(&all[leaver].link)) {
            td_stepper_remove(&s, &all[leaver]);
            ended++;
        }
        td_stepper_step(&s);
        for (uint32_t i = 0; i < s.advanced_count; i++) {
            if (!s.advanced[i]->ending) continue;
            check_answer(s.advanced[i]);
            ended++;
        }
        if (kind) assert_int_equal(s.cache.used, cells_in_use(&m));
    }
    assert_int_equal(s.cache.pinned + s.cache.busy_slots, 0);
    sums->reused += s.counts.reused;
    sums->preempted += s.counts.preempted;
    for (int i = 0; i < REQUESTS; i++) td_generation_fini(&all[i]);
    td_stepper_fini(&s);
}

static void every_request_gets_the_text_that_it_would_get_alone(void **state) {
    (void)state;
    td_step_counts sums = {0};
    for (uint64_t seed = 1; seed <= 1500; seed++) run_history(seed, &sums);
    assert_true(sums.reused > 10000 && sums.preempted > 100);
}

static void long_prompt_stalls_no_stream_and_is_read_once_for_all_that_share_it(void **state) {
    (void)state;
    model m;
    model_init(&m, SLOTS * CONTEXT);
    td_stepper s;
    td_stepper_init(&s, &m.language);
    td_generation all[3];
    uint64_t random = 1;
    add(&s, &all[0], 1, 0, 30, &random);
    all[0].tokens.ids[0] = 0;
    for (int i = 1; i < 3; i++) add(&s, &all[i], 5 * CHUNK, CONTEXT, 2, &random);
    for (uint32_t steps = 1; steps <= 6; steps++) {
        td_stepper_step(&s);
        assert_int_equal(td_generation_written(&all[0]), steps);
        assert_int_equal(td_generation_written(&all[1]), steps < 5 ? 0 : steps - 4);
    }
    assert_int_equal(all[2].reused_count, 5 * CHUNK - 1);
    for (int i = 0; i < 3; i++) td_generation_fini(&all[i]);
    td_stepper_fini(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_gets_the_text_that_it_would_get_alone),
        cmocka_unit_test(long_prompt_stalls_no_stream_and_is_read_once_for_all_that_share_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
