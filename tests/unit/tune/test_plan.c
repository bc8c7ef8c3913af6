/* Which setups and loads `torchd bench` tries, and which result it advises. */
#include <math.h>

#include "tune/plot.h"
#include "unit.h"

static td_point point(char letter, unsigned clients, double per_second, double p99_ms) {
    return (td_point){{.letter = letter},
                      {.clients = clients, .per_second = per_second, .p99_ms = p99_ms}};
}

static void usual_setups_fit_any_machine_and_never_oversubscribe_it(void **state) {
    (void)state;
    td_setup setups[TD_MAX_SETUPS];
    for (unsigned cpus = 1; cpus <= 1024; cpus++) {
        size_t count = 0;
        td_error err;
        assert_true(td_tune_plan(&(td_tune_request){0}, cpus, setups, &count, &err));
        assert_int_equal(setups[0].workers * setups[0].threads * setups[0].batch_size, 1);
        assert_int_equal(setups[count - 1].workers, TD_MIN(cpus, (unsigned)TD_MAX_CLIENTS));
        for (size_t i = 0; i < count; i++)
            assert_in_range(setups[i].workers * setups[i].threads, 1, cpus);
    }
}

static void clients_grow_past_a_plateau_until_the_batches_can_fill(void **state) {
    (void)state;
    const td_setup setup = {.workers = 2, .batch_size = 16};
    td_point points[8] = {0};
    const unsigned expected[] = {1, 4, 16, 32, 64, 0};
    for (size_t i = 0; i < TD_COUNT(expected); i++) {
        assert_int_equal(td_tune_next_clients(&setup, points, i, INFINITY), expected[i]);
        points[i] = point('A', expected[i], 100, 10);
    }
    assert_int_equal(td_tune_next_clients(&setup, points, 2, 9), 0);
}

static void clients_grow_to_the_limit_while_the_rate_does(void **state) {
    (void)state;
    const td_setup setup = {.workers = 1, .batch_size = 1};
    td_point points[16] = {0};
    size_t count = 0;
    for (unsigned n; (n = td_tune_next_clients(&setup, points, count, INFINITY)); count++)
        points[count] = point('A', n, n, 1);
    assert_int_equal(count, 10);
    assert_int_equal(points[count - 1].figures.clients, TD_MAX_CLIENTS);
}

static void best_is_the_thriftiest_of_the_fastest_within_the_limit(void **state) {
    (void)state;
    const td_point points[] = {point('A', 1, 50, 5), point('B', 1, 98, 10), point('C', 1, 100, 9),
                               point('D', 1, 200, 11)};
    assert_int_equal(td_tune_best(points, 4, INFINITY)->setup.letter, 'D');
    assert_int_equal(td_tune_best(points, 4, 10)->setup.letter, 'B');
    assert_int_equal(td_tune_best(points, 4, 9)->setup.letter, 'C');
    assert_null(td_tune_best(points, 4, 4));
}

static void plot_puts_each_point_by_its_figures(void **state) {
    (void)state;
    const td_point points[] = {point('A', 1, 50, 1), point('B', 1, 100, 10),
                               point('C', 1, 200, 100)};
    td_buf text = {0};
    td_tune_plot(&text, points, 3, &points[1], 50);
    char *top = td_format("       200 |%51s:%8sC\n", "", "");
    char *middle = td_format("       100 |%30s*%20s:\n", "", "");
    assert_non_null(strstr(td_buf_cstr(&text), top));
    assert_non_null(strstr(text.ptr, middle));
    assert_non_null(strstr(text.ptr, "      50.0 |A "));
    assert_non_null(
        strstr(text.ptr, "1.00           3.16           10.0           31.6           100\n"));
    free(top);
    free(middle);
    td_buf_fini(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usual_setups_fit_any_machine_and_never_oversubscribe_it),
        cmocka_unit_test(clients_grow_past_a_plateau_until_the_batches_can_fill),
        cmocka_unit_test(clients_grow_to_the_limit_while_the_rate_does),
        cmocka_unit_test(best_is_the_thriftiest_of_the_fastest_within_the_limit),
        cmocka_unit_test(plot_puts_each_point_by_its_figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
