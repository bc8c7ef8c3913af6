#include <math.h>

#include "language/sampler.h"
#include "unit.h"

enum { SIZE = 1300, DRAWS = 20000 };

/* Tokens 700, 3, 1299 and 512 have the probabilities 0.4, 0.3, 0.2 and 0.1. */
static const int32_t LIKELY[] = {700, 3, 1299, 512};

static void expect_shares(td_sampling how, const double wanted[4]) {
    static float logits[SIZE];
    for (int i = 0; i < SIZE; i++) logits[i] = i % 2 ? -INFINITY : -40;
    for (int i = 0; i < 4; i++) logits[LIKELY[i]] = logf(0.4F - 0.1F * (float)i);
    td_sampler sampler;
    td_sampler_init(&sampler, SIZE);
    how.repetition_penalty = 1;
    unsigned counts[SIZE] = {0};
    for (int i = 0; i < DRAWS; i++)
        counts[td_sampler_choose(&sampler, &how, logits, &(td_tokens){0}, 0)]++;
    for (int i = 0; i < 4; i++) {
        assert_true(fabs((double)counts[LIKELY[i]] / DRAWS - wanted[i]) < 0.012);
        assert_true(wanted[i] > 0 || counts[LIKELY[i]] == 0);
    }
    td_sampler_fini(&sampler);
}

static void draws_follow_the_distribution(void **state) {
    (void)state;
    expect_shares((td_sampling){.temperature = 1, .top_p = 1}, (double[]){0.4, 0.3, 0.2, 0.1});
    expect_shares((td_sampling){.temperature = 0.5, .top_p = 1},
                  (double[]){16 / 30., 9 / 30., 4 / 30., 1 / 30.});
    expect_shares((td_sampling){.temperature = 0, .top_p = 1}, (double[]){1, 0, 0, 0});
}

static void filters_cut_in_the_order_of_transformers(void **state) {
    (void)state;
    const double two[] = {4 / 7., 3 / 7., 0, 0}, three[] = {4 / 9., 3 / 9., 2 / 9., 0};
    expect_shares((td_sampling){.temperature = 1, .top_p = 1, .top_k = 2}, two);
    expect_shares((td_sampling){.temperature = 1, .top_p = 0.75}, three);
    expect_shares((td_sampling){.temperature = 1, .top_p = 0.75, .top_k = 3}, two);
    expect_shares((td_sampling){.temperature = 1, .top_p = 1, .min_p = 0.3}, three);
    expect_shares((td_sampling){.temperature = 1, .top_p = 0}, (double[]){1, 0, 0, 0});
}

static void best_is_the_first_of_the_largest_wherever_it_lies(void **state) {
    (void)state;
    static float logits[SIZE];
    td_sampler sampler;
    td_sampler_init(&sampler, SIZE);
    td_sampling how = {.repetition_penalty = 1};
    for (int i = 0; i < SIZE; i++) logits[i] = NAN;
    assert_int_equal(td_sampler_choose(&sampler, &how, logits, &(td_tokens){0}, 0), -1);
    for (int i = SIZE; i-- > 0;) {
        logits[i] = -5;
        assert_int_equal(td_sampler_choose(&sampler, &how, logits, &(td_tokens){0}, 0), i);
    }
    for (int i = 0; i < SIZE; i++) {
        logits[i] = (float)i;
        assert_int_equal(td_sampler_choose(&sampler, &how, logits, &(td_tokens){0}, 0), i);
    }
    td_sampler_fini(&sampler);
}

static void only_the_repetition_penalty_counts_the_prompt(void **state) {
    (void)state;
    const float logits[] = {-1, -1.5F, -3};
    td_tokens history = {(int32_t[]){0, 0, 2}, 3, 3};
    td_sampler s;
    td_sampler_init(&s, 3);
    td_sampling openai = {.repetition_penalty = 1, .presence_penalty = 2, .frequency_penalty = 2};
    assert_int_equal(td_sampler_choose(&s, &openai, logits, &history, 2), 0);
    assert_int_equal(td_sampler_choose(&s, &openai, logits, &history, 1), 1);
    /* Once, however often the token came. */
    td_sampling mild = {.repetition_penalty = 1.4}, strong = {.repetition_penalty = 1.6};
    assert_int_equal(td_sampler_choose(&s, &mild, logits, &history, 3), 0);
    assert_int_equal(td_sampler_choose(&s, &strong, logits, &history, 3), 1);
    td_sampler_fini(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_distribution),
        cmocka_unit_test(filters_cut_in_the_order_of_transformers),
        cmocka_unit_test(best_is_the_first_of_the_largest_wherever_it_lies),
        cmocka_unit_test(only_the_repetition_penalty_counts_the_prompt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
