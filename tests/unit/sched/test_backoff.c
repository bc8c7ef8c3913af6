#include "base/clock.h"
#include "sched/backoff.h"
#include "unit.h"

#define WINDOW_US (300 * TD_SECOND)

static void load_failures_double_to_a_cap_and_end_with_the_window(void **state) {
    (void)state;
    static const uint64_t seconds[] = {1, 2, 4, 8, 16, 30, 30};
    td_backoff b = {0};
    for (size_t i = 0; i < sizeof seconds / sizeof *seconds; i++)
        assert_int_equal(td_backoff_failed(&b, TD_FAILED_TO_LOAD, WINDOW_US, i),
                         seconds[i] * TD_SECOND);
    assert_int_equal(td_backoff_failed(&b, TD_FAILED_TO_LOAD, WINDOW_US, WINDOW_US), TD_NEVER);
}

static void fatal_requests_never_end_restarts(void **state) {
    (void)state;
    td_backoff b = {0};
    assert_int_equal(td_backoff_failed(&b, TD_DIED_IN_BATCH, WINDOW_US, 0), 0);
    for (uint64_t minute = 1; minute < 100; minute++)
        assert_in_range(td_backoff_failed(&b, TD_DIED_IN_BATCH, WINDOW_US, minute * 60 * TD_SECOND),
                        100 * TD_MS, TD_SECOND);
}

static void serving_or_staying_up_ends_a_run_of_failures(void **state) {
    (void)state;
    td_backoff b = {0};
    assert_int_equal(td_backoff_failed(&b, TD_DIED_IDLE, WINDOW_US, 0), 0);
    assert_int_equal(td_backoff_failed(&b, TD_DIED_IDLE, WINDOW_US, 1), 100 * TD_MS);
    td_backoff_served(&b);
    assert_int_equal(td_backoff_failed(&b, TD_DIED_IDLE, WINDOW_US, 2), 0);
    td_backoff_loaded(&b, 3);
    assert_int_equal(td_backoff_failed(&b, TD_DIED_IDLE, WINDOW_US, 2 * WINDOW_US), 0);
}

static void empty_window_means_no_restart(void **state) {
    (void)state;
    assert_int_equal(td_backoff_failed(&(td_backoff){0}, TD_DIED_IN_BATCH, 0, 5), TD_NEVER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(load_failures_double_to_a_cap_and_end_with_the_window),
        cmocka_unit_test(fatal_requests_never_end_restarts),
        cmocka_unit_test(serving_or_staying_up_ends_a_run_of_failures),
        cmocka_unit_test(empty_window_means_no_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
