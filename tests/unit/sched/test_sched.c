#include "sched/sched.h"
#include "unit.h"

#define T0 TD_SECOND

typedef struct {
    td_sched sched;
    td_lane lanes[2];
    td_job jobs[8];
    td_sched_action action;
} fixture;

static const td_sched_policy plain = {.queue_size = 6,
                                      .batch_size = 1,
                                      .max_batch_bytes = 1000,
                                      .max_delay_us = 50 * TD_MS,
                                      .queue_timeout_us = 60 * TD_SECOND,
                                      .response_timeout_us = 5 * TD_SECOND};

static int set_up(void **state) {
    fixture *f = *state = td_calloc(1, sizeof *f);
    for (size_t i = 0; i < TD_COUNT(f->jobs); i++) f->jobs[i].deadline_us = TD_NEVER;
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    TD_EACH(td_lane, lane, &f->sched.lanes, link) {
        td_sched_recall(&f->sched, lane, 0);
        td_sched_close_lane(lane);
    }
    free(f);
    return 0;
}

static fixture *begin(void **state, uint32_t batch_size, bool adaptive) {
    fixture *f = *state;
    td_sched_policy policy = plain;
    policy.batch_size = batch_size;
    policy.adaptive = adaptive;
    td_sched_init(&f->sched, &policy);
    td_sched_open_lane(&f->sched, &f->lanes[0]);
    return f;
}

static void push(fixture *f, size_t from, size_t to, uint64_t now_us) {
    for (size_t i = from; i < to; i++) {
        assert_true(td_sched_has_room(&f->sched));
        td_sched_push(&f->sched, &f->jobs[i], now_us);
    }
}

static void expect(fixture *f, uint64_t now_us, td_sched_verb verb) {
    assert_true(td_sched_next(&f->sched, now_us, &f->action));
    assert_int_equal(f->action.verb, verb);
}

static void expect_nothing(fixture *f, uint64_t now_us) {
    assert_false(td_sched_next(&f->sched, now_us, &f->action));
}

static void answer_head(fixture *f, td_lane *lane, uint64_t busy_us, uint64_t now_us) {
    td_batch *batch = td_lane_head(lane);
    for (uint32_t i = 0; i < batch->count; i++)
        if (batch->jobs[i]) td_sched_remove(&f->sched, batch->jobs[i]);
    td_sched_finish(&f->sched, batch, busy_us, now_us);
}

/* Teaches the scheduler that the model is fast, then has it send jobs 1 to 3 to the one lane. */
static fixture *begin_with_three_sent(void **state) {
    fixture *f = begin(state, 1, false);
    push(f, 0, 1, T0);
    expect(f, T0, TD_SCHED_SEND);
    answer_head(f, &f->lanes[0], 20, T0);
    for (size_t i = 1; i < 4; i++) {
        push(f, i, i + 1, T0 + i);
        expect(f, T0 + i, TD_SCHED_SEND);
    }
    return f;
}

static void lone_request_is_due_after_max_delay(void **state) {
    fixture *f = begin(state, 4, false);
    push(f, 0, 1, T0);
    expect_nothing(f, T0);
    assert_int_equal(td_sched_deadline_us(&f->sched), T0 + 50 * TD_MS);
    expect(f, T0 + 50 * TD_MS, TD_SCHED_SEND);
    assert_int_equal(f->action.batch->count, 1);
}

static void full_batch_goes_at_once_in_order(void **state) {
    fixture *f = begin(state, 4, false);
    push(f, 0, 5, T0);
    expect(f, T0, TD_SCHED_SEND);
    assert_int_equal(f->action.batch->count, 4);
    for (size_t i = 0; i < 4; i++) assert_ptr_equal(f->action.batch->jobs[i], &f->jobs[i]);
    expect_nothing(f, T0 + TD_SECOND);
}

static void batch_stays_within_its_bytes(void **state) {
    fixture *f = begin(state, 3, false);
    f->jobs[0].bytes = 5000;
    push(f, 0, 3, T0);
    expect(f, T0, TD_SCHED_SEND);
    assert_int_equal(f->action.batch->count, 1);
}

static void lone_jobs_share_no_batch_and_keep_their_place(void **state) {
    fixture *f = begin(state, 4, false);
    f->jobs[2].batch_class = f->jobs[3].batch_class = TD_BATCH_ALONE;
    push(f, 0, 6, T0);
    static const uint32_t firsts[] = {0, 2, 3}, counts[] = {2, 1, 1};
    for (size_t i = 0; i < TD_COUNT(firsts); i++) {
        expect(f, T0, TD_SCHED_SEND);
        assert_ptr_equal(f->action.batch->jobs[0], &f->jobs[firsts[i]]);
        assert_int_equal(f->action.batch->count, counts[i]);
        answer_head(f, &f->lanes[0], 5 * TD_MS, T0);
    }
    expect_nothing(f, T0); /* the last two can still be joined */
    expect(f, T0 + 50 * TD_MS, TD_SCHED_SEND);
    assert_int_equal(f->action.batch->count, 2);
}

static void lone_job_that_has_left_hurries_no_batch(void **state) {
    fixture *f = begin(state, 4, false);
    f->jobs[1].batch_class = TD_BATCH_ALONE;
    push(f, 0, 2, T0);
    td_sched_remove(&f->sched, &f->jobs[1]);
    expect_nothing(f, T0);
}

static void full_queue_refuses_and_does_not_wait_for_a_larger_batch(void **state) {
    fixture *f = begin(state, 8, false);
    push(f, 0, 6, T0);
    assert_false(td_sched_has_room(&f->sched));
    expect(f, T0, TD_SCHED_SEND);
    assert_int_equal(f->action.batch->count, 6);
}

static void adaptive_batching_stops_waiting_for_a_lone_caller(void **state) {
    fixture *f = begin(state, 4, true);
    push(f, 0, 1, T0);
    expect_nothing(f, T0);
    uint64_t due_us = td_sched_deadline_us(&f->sched);
    assert_in_range(due_us, T0 + 1, T0 + 50 * TD_MS - 1);
    expect(f, due_us, TD_SCHED_SEND);
    answer_head(f, &f->lanes[0], 5 * TD_MS, due_us);
    push(f, 1, 2, due_us);
    expect(f, due_us, TD_SCHED_SEND);
}

static void adaptive_batching_waits_for_callers_that_it_has_seen(void **state) {
    fixture *f = begin(state, 4, true);
    push(f, 0, 3, T0);
    expect(f, 2 * T0, TD_SCHED_SEND);
    answer_head(f, &f->lanes[0], 5 * TD_MS, 2 * T0);
    push(f, 0, 2, 2 * T0);
    expect_nothing(f, 2 * T0);
    push(f, 2, 3, 2 * T0);
    expect(f, 2 * T0, TD_SCHED_SEND);
    assert_int_equal(f->action.batch->count, 3);
}

static void queued_job_expires_before_it_is_sent(void **state) {
    fixture *f = begin(state, 1, false);
    f->jobs[1].deadline_us = T0 + TD_SECOND;
    push(f, 0, 2, T0);
    expect(f, T0, TD_SCHED_SEND);
    expect_nothing(f, T0);
    assert_int_equal(td_sched_deadline_us(&f->sched), T0 + TD_SECOND);
    answer_head(f, &f->lanes[0], TD_SECOND, T0 + TD_SECOND);
    expect(f, T0 + TD_SECOND, TD_SCHED_EXPIRE);
    assert_ptr_equal(f->action.job, &f->jobs[1]);
    expect_nothing(f, T0 + TD_SECOND);
}

static void silent_lane_times_out_once_and_progress_defers_it(void **state) {
    fixture *f = begin(state, 1, false);
    push(f, 0, 1, T0);
    expect(f, T0, TD_SCHED_SEND);
    td_sched_heard(&f->sched, td_lane_head(&f->lanes[0]), T0 + 4 * TD_SECOND);
    expect_nothing(f, T0 + 8 * TD_SECOND);
    expect(f, T0 + 9 * TD_SECOND, TD_SCHED_TIMEOUT);
    expect_nothing(f, T0 + 10 * TD_SECOND);
}

static void slow_model_is_sent_nothing_ahead(void **state) {
    fixture *f = begin(state, 1, false);
    push(f, 0, 3, T0);
    expect(f, T0, TD_SCHED_SEND);
    answer_head(f, &f->lanes[0], 2 * TD_MS, T0);
    expect(f, T0, TD_SCHED_SEND);
    expect_nothing(f, T0);
}

static void stalled_batch_gives_up_those_behind_it_to_another_lane(void **state) {
    fixture *f = begin_with_three_sent(state);
    uint64_t now_us = td_sched_deadline_us(&f->sched);
    expect(f, now_us, TD_SCHED_RECALL);
    td_sched_recall(&f->sched, &f->lanes[0], f->jobs[1].batch->id);
    expect_nothing(f, now_us);
    td_sched_open_lane(&f->sched, &f->lanes[1]);
    for (size_t i = 2; i < 4; i++) {
        expect(f, now_us, TD_SCHED_SEND);
        assert_ptr_equal(f->action.lane, &f->lanes[1]);
        assert_ptr_equal(f->action.batch->jobs[0], &f->jobs[i]);
    }
}

static void removing_a_job_that_was_sent_ahead_recalls_it(void **state) {
    fixture *f = begin_with_three_sent(state);
    td_sched_remove(&f->sched, &f->jobs[2]);
    expect(f, T0 + 10, TD_SCHED_RECALL);
    td_sched_recall(&f->sched, &f->lanes[0], f->jobs[1].batch->id);
    assert_int_equal(f->sched.queued, 1);
    assert_ptr_equal(td_sched_first_queued(&f->sched), &f->jobs[3]);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(lone_request_is_due_after_max_delay),
        TEST(full_batch_goes_at_once_in_order),
        TEST(batch_stays_within_its_bytes),
        TEST(lone_jobs_share_no_batch_and_keep_their_place),
        TEST(lone_job_that_has_left_hurries_no_batch),
        TEST(full_queue_refuses_and_does_not_wait_for_a_larger_batch),
        TEST(adaptive_batching_stops_waiting_for_a_lone_caller),
        TEST(adaptive_batching_waits_for_callers_that_it_has_seen),
        TEST(queued_job_expires_before_it_is_sent),
        TEST(silent_lane_times_out_once_and_progress_defers_it),
        TEST(slow_model_is_sent_nothing_ahead),
        TEST(stalled_batch_gives_up_those_behind_it_to_another_lane),
        TEST(removing_a_job_that_was_sent_ahead_recalls_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
