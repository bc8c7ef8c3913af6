/* At least ten times the work that one lane can do, from callers who give up after a while. */
#include "sched/sched.h"
#include "unit.h"

enum { JOBS = 10000, SERVICE_MS = 10, PATIENCE_MS = 300, PATIENT_JOB = 5000, PLACES = 4 };

typedef struct {
    td_sched sched;
    td_lane lane;
    td_job jobs[JOBS];
    bool waits[JOBS];
    uint64_t answered_ms[JOBS]; /* 0 for never */
    uint64_t began_ms[JOBS];    /* by batch id */
    uint64_t service_ms;
    unsigned answers;
} world;

static void end(world *w, td_job *job) {
    td_sched_remove(&w->sched, job);
    w->waits[job - w->jobs] = false;
}

/* A lane that runs its jobs side by side drops those that are taken from it. */
static void finish_batches(world *w, uint64_t now_ms) {
    TD_EACH(td_batch, batch, &w->lane.batches, link) {
        uint64_t busy_ms = now_ms - w->began_ms[batch->id];
        bool dropped = w->sched.policy.lanes != TD_LANES_IN_TURN && !td_batch_first_job(batch);
        if (busy_ms < w->service_ms && !dropped) continue;
        for (td_job *job; (job = td_batch_first_job(batch)); end(w, job)) {
            w->answered_ms[job - w->jobs] = now_ms;
            w->answers++;
        }
        td_sched_finish(&w->sched, batch, busy_ms * TD_MS, now_ms * TD_MS);
    }
}

static void decide(world *w, uint64_t now_ms) {
    for (td_sched_action action; td_sched_next(&w->sched, now_ms * TD_MS, &action);) {
        if (action.verb == TD_SCHED_EXPIRE)
            w->waits[action.job - w->jobs] = false;
        else
            w->began_ms[action.batch->id] = now_ms;
    }
}

static uint32_t places_of(td_lanes lanes) {
    return lanes == TD_LANES_IN_TURN ? 1 : PLACES;
}

static world *open_world(td_lanes lanes, uint64_t service_ms) {
    world *w = td_calloc(1, sizeof *w);
    w->service_ms = service_ms;
    td_sched_init(&w->sched, &(td_sched_policy){.lanes = lanes,
                                                .places = places_of(lanes),
                                                .queue_size = 1024,
                                                .batch_size = 1,
                                                .queue_timeout_us = 600 * TD_SECOND,
                                                .response_timeout_us = 60 * TD_SECOND});
    td_sched_open_lane(&w->sched, &w->lane);
    return w;
}

static void close_world(world *w) {
    for (size_t i = 0; i < JOBS; i++)
        if (w->waits[i]) end(w, &w->jobs[i]);
    td_sched_close_lane(&w->lane);
    td_sched_fini(&w->sched);
}

/* One job arrives in each millisecond. Its caller names a deadline, or else hangs up. */
static void run(world *w, bool with_deadlines) {
    for (uint64_t ms = 0; ms < JOBS; ms++) {
        uint64_t now_us = ms * TD_MS, due = ms - PATIENCE_MS;
        if (!with_deadlines && ms >= PATIENCE_MS && due != PATIENT_JOB && w->waits[due]) {
            td_sched_caller_left(&w->sched, &w->jobs[due], now_us);
            end(w, &w->jobs[due]);
        }
        finish_batches(w, ms);
        bool expires = with_deadlines && ms != PATIENT_JOB;
        w->jobs[ms].deadline_us = expires ? now_us + PATIENCE_MS * TD_MS : TD_NEVER;
        w->waits[ms] = true;
        td_sched_push(&w->sched, &w->jobs[ms], now_us);
        decide(w, ms);
    }
    close_world(w);
}

static void check_lane(td_lanes lanes, uint64_t service_ms, bool with_deadlines) {
    world *w = open_world(lanes, service_ms);
    run(w, with_deadlines);
    uint64_t capacity = JOBS / service_ms * places_of(lanes);
    assert_in_range(w->answers, capacity * 95 / 100, capacity);
    /* It is not starved by those who are preferred to its impatient neighbours. */
    assert_in_range(w->answered_ms[PATIENT_JOB], PATIENT_JOB,
                    PATIENT_JOB + PATIENCE_MS + 6 * service_ms);
    free(w);
}

/* The slow jobs take over half of a caller's patience, so even the newest looks too late. */
static void check(bool with_deadlines) {
    const td_lanes kinds[] = {TD_LANES_IN_TURN, TD_LANES_STEPPING, TD_LANES_CONCURRENT};
    for (size_t i = 0; i < TD_COUNT(kinds); i++) {
        check_lane(kinds[i], (uint64_t)SERVICE_MS * places_of(kinds[i]), with_deadlines);
        check_lane(kinds[i], PATIENCE_MS * 2 / 3, with_deadlines);
    }
}

static void lane_spends_its_time_on_jobs_that_can_meet_their_deadlines(void **state) {
    (void)state;
    check(true);
}

static void lane_spends_its_time_on_callers_who_will_still_be_there(void **state) {
    (void)state;
    check(false);
}

/* A fixed number of callers, who each ask again at once, and whose answers come just in time. */
static void queue_that_serves_everyone_in_time_keeps_its_order(void **state) {
    (void)state;
    enum { CALLERS = 20, DEADLINE_MS = CALLERS * SERVICE_MS + SERVICE_MS / 2 };
    world *w = open_world(TD_LANES_IN_TURN, SERVICE_MS);
    size_t asked = 0;
    for (uint64_t ms = 0; ms < JOBS; ms++) {
        finish_batches(w, ms);
        for (; w->sched.outstanding < CALLERS; asked++) {
            w->jobs[asked].deadline_us = (ms + DEADLINE_MS) * TD_MS;
            w->waits[asked] = true;
            td_sched_push(&w->sched, &w->jobs[asked], ms * TD_MS);
        }
        decide(w, ms);
    }
    assert_int_equal(w->answers, JOBS / SERVICE_MS - 1);
    for (size_t i = 0; i < w->answers; i++)
        assert_int_equal(w->answered_ms[i], (i + 1) * SERVICE_MS);
    close_world(w);
    free(w);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lane_spends_its_time_on_jobs_that_can_meet_their_deadlines),
        cmocka_unit_test(lane_spends_its_time_on_callers_who_will_still_be_there),
        cmocka_unit_test(queue_that_serves_everyone_in_time_keeps_its_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
