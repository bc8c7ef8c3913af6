#include "base/clock.h"
#include "sched/scaler.h"
#include "unit.h"

typedef struct {
    td_scaler scaler;
    td_load_sample load;
    uint64_t now_us;
    unsigned changes;
} world;

static world start(unsigned workers, uint32_t per_worker) {
    return (world){.load = {.workers = workers,
                            .least = 1,
                            .most = 4,
                            .per_worker = per_worker,
                            .down_after_us = 10 * TD_SECOND}};
}

/* Returns the workers after that long with that many requests. */
static unsigned hold(world *w, uint32_t requests, unsigned tenths_of_s) {
    w->load.requests = requests;
    for (unsigned i = 0; i < tenths_of_s; i++) {
        unsigned wanted = td_scaler_advise(&w->scaler, &w->load, w->now_us += 100 * TD_MS);
        w->changes += wanted != w->load.workers;
        w->load.workers = wanted;
    }
    return w->load.workers;
}

static void only_a_queue_that_lasts_adds_workers(void **state) {
    (void)state;
    world w = start(1, 8);
    for (int i = 0; i < 20; i++) assert_int_equal(hold(&w, 100, 4) + hold(&w, 8, 1), 2);
    assert_int_equal(hold(&w, 9, 100), 2);
    assert_int_equal(hold(&w, 1000, 100), 4);
}

static void a_full_queue_adds_workers_however_short_it_is(void **state) {
    (void)state;
    world w = start(1, 8);
    w.load.queue_is_full = true;
    assert_int_equal(hold(&w, 2, 4), 1);
    assert_int_equal(hold(&w, 2, 600), 4);
}

static void none_is_added_while_one_starts(void **state) {
    (void)state;
    world w = start(2, 1);
    w.load.is_starting = true;
    assert_int_equal(hold(&w, 50, 600), 2);
}

static void spare_workers_go_one_by_one_unless_they_keep_state(void **state) {
    (void)state;
    world w = start(4, 1);
    w.load.keeps_state = true;
    assert_int_equal(hold(&w, 0, 303), 4);
    w.load.keeps_state = false;
    assert_int_equal(hold(&w, 0, 101), 3);
    w.load.least = 0;
    assert_int_equal(hold(&w, 0, 1000), 1);
}

static void any_steady_load_settles(void **state) {
    (void)state;
    for (uint32_t requests = 0; requests < 40; requests++) {
        for (unsigned workers = 1; workers <= 4; workers++) {
            world w = start(workers, 8);
            unsigned settled = hold(&w, requests, 500);
            assert_true(settled == 4 || settled * 8 >= requests);
            w.changes = 0;
            hold(&w, requests, 2000);
            assert_int_equal(w.changes, 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_queue_that_lasts_adds_workers),
        cmocka_unit_test(a_full_queue_adds_workers_however_short_it_is),
        cmocka_unit_test(none_is_added_while_one_starts),
        cmocka_unit_test(spare_workers_go_one_by_one_unless_they_keep_state),
        cmocka_unit_test(any_steady_load_settles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
