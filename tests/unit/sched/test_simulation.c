/* Random histories of arrivals, departures, slow batches, hangs and crashes, against simulated
 * workers that keep the gate's rules. Every job must end exactly once and by its deadline, and none
 * may start twice. */
#include "sched/sched.h"
#include "simulation.h"

enum { SEEDS = 300, JOBS = 400, WORKERS = 3 };

typedef struct {
    td_job job;
    unsigned ends, starts;
} sim_job;

typedef struct {
    td_lane lane;
    bool running;
    uint64_t started, recalled, busy_us, done_us;
} sim_worker;

typedef struct {
    td_sched sched;
    sim_job jobs[JOBS];
    sim_worker workers[WORKERS];
    uint64_t random, now_us;
    size_t arrived;
} simulation;

static void note_end(simulation *s, td_job *job) {
    assert_true(s->now_us <= job->deadline_us);
    TD_CONTAINER(job, sim_job, job)->ends++;
}

static void end_job(simulation *s, td_job *job) {
    td_sched_remove(&s->sched, job);
    note_end(s, job);
}

static void recall(simulation *s, sim_worker *w) {
    w->recalled = w->lane.last_sent_id;
    td_sched_recall(&s->sched, &w->lane, w->started);
}

static void replace(simulation *s, sim_worker *w) {
    recall(s, w);
    for (td_job *job; (job = td_lane_first_job(&w->lane));) {
        assert_int_equal(TD_CONTAINER(job, sim_job, job)->starts, 1); /* only the running batch */
        end_job(s, job);
    }
    td_sched_close_lane(&w->lane);
    *w = (sim_worker){0};
    td_sched_open_lane(&s->sched, &w->lane);
}

static void decide(simulation *s) {
    for (td_sched_action a; td_sched_next(&s->sched, s->now_us, &a);) {
        if (a.verb == TD_SCHED_EXPIRE) note_end(s, a.job);
        if (a.verb == TD_SCHED_RECALL) recall(s, TD_CONTAINER(a.lane, sim_worker, lane));
        if (a.verb == TD_SCHED_TIMEOUT) replace(s, TD_CONTAINER(a.lane, sim_worker, lane));
        if (a.verb == TD_SCHED_SEND) assert_in_range(a.batch->count, 1, s->sched.policy.batch_size);
    }
    assert_true(td_sched_deadline_us(&s->sched) > s->now_us);
}

/* False if the worker has nothing to do now. */
static bool step_worker(simulation *s, sim_worker *w) {
    td_batch *head = td_lane_head(&w->lane);
    if (!head || (w->running && s->now_us < w->done_us)) return false;
    if (w->running) {
        for (uint32_t i = 0; i < head->count; i++)
            if (head->jobs[i]) end_job(s, head->jobs[i]);
        w->running = false;
        td_sched_finish(&s->sched, head, w->busy_us, s->now_us);
        return true;
    }
    w->started = head->id;
    if (head->id <= w->recalled) {
        td_sched_skip(&s->sched, &w->lane, s->now_us);
        return true;
    }
    for (uint32_t i = 0; i < head->count; i++) {
        assert_non_null(head->jobs[i]); /* one that had left would be computed for nothing */
        assert_true(head->count == 1 || head->jobs[i]->batch_class == TD_BATCH_SHARED);
        TD_CONTAINER(head->jobs[i], sim_job, job)->starts++;
    }
    uint64_t luck = below(&s->random, 200);
    w->busy_us = luck == 0 ? 60 * TD_SECOND : luck == 1 ? 30 * TD_MS : 1 + below(&s->random, 300);
    w->done_us = s->now_us + w->busy_us;
    w->running = true;
    return true;
}

static void outside_event(simulation *s) {
    uint64_t luck = below(&s->random, 100);
    if (luck == 0) {
        replace(s, &s->workers[below(&s->random, WORKERS)]);
    } else if (luck < 10 && s->arrived) {
        sim_job *j = &s->jobs[s->arrived - 1 - below(&s->random, TD_MIN(s->arrived, (size_t)10))];
        if (!j->ends) end_job(s, &j->job);
    } else {
        td_job *job = &s->jobs[s->arrived++].job;
        job->deadline_us =
            below(&s->random, 4) ? TD_NEVER : s->now_us + 1 + below(&s->random, 20 * TD_MS);
        job->batch_class = below(&s->random, 16) ? TD_BATCH_SHARED : TD_BATCH_ALONE;
        if (td_sched_has_room(&s->sched)) {
            td_sched_push(&s->sched, job, s->now_us);
        } else {
            note_end(s, job);
        }
    }
}

static void settle(simulation *s) {
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t i = 0; i < WORKERS; i++) {
            decide(s);
            moved |= step_worker(s, &s->workers[i]);
        }
    }
}

static void run(simulation *s) {
    td_sched_policy policy = {
        .max_batch_bytes = 1, .queue_timeout_us = 150 * TD_MS, .response_timeout_us = 100 * TD_MS};
    policy.queue_size = 1 + (uint32_t)below(&s->random, 40);
    policy.batch_size = 1 + (uint32_t)below(&s->random, 4);
    policy.max_delay_us = below(&s->random, 3 * TD_MS);
    policy.adaptive = below(&s->random, 2);
    td_sched_init(&s->sched, &policy);
    for (size_t i = 0; i < WORKERS; i++) td_sched_open_lane(&s->sched, &s->workers[i].lane);

    uint64_t gap_us = 2 + below(&s->random, 400), outside_us = 0;
    while (s->arrived < JOBS || s->sched.outstanding) {
        if (s->now_us == outside_us) {
            outside_event(s);
            outside_us = s->arrived < JOBS ? s->now_us + below(&s->random, gap_us) : TD_NEVER;
        }
        settle(s);
        uint64_t next_us = TD_MIN(outside_us, td_sched_deadline_us(&s->sched));
        for (size_t i = 0; i < WORKERS; i++)
            if (s->workers[i].running) next_us = TD_MIN(next_us, s->workers[i].done_us);
        assert_true(next_us != TD_NEVER || s->sched.outstanding == 0);
        s->now_us = next_us;
    }
    assert_int_equal(s->sched.queued_alone, 0);
    for (size_t i = 0; i < WORKERS; i++) td_sched_close_lane(&s->workers[i].lane);
}

static void every_job_ends_once_in_time_and_starts_at_most_once(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        simulation *s = td_calloc(1, sizeof *s);
        s->random = seed;
        run(s);
        for (size_t i = 0; i < JOBS; i++)
            if (s->jobs[i].ends != 1 || s->jobs[i].starts > 1)
                fail_msg("seed %u, job %zu: %u ends, %u starts", (unsigned)seed, i, s->jobs[i].ends,
                         s->jobs[i].starts);
        free(s);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_job_ends_once_in_time_and_starts_at_most_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
