/* Random histories for every mix of lane kinds, sequences and tickets. Every job must end exactly
 * once, no lane may hold more than its places, and a sequence's jobs must reach one lane in order.
 */
#include "sched/sched.h"
#include "simulation.h"

enum { SEEDS = 600, JOBS = 300, LANES = 3, NAMES = 6 };

typedef struct {
    td_job job;
    unsigned ends;
    size_t name;
} sim_job;

typedef struct {
    td_sched sched;
    sim_job jobs[JOBS];
    td_lane lanes[LANES];
    const sim_job *last_sent[NAMES];
    uint64_t random, now_us;
    size_t arrived, answered;
} simulation;

static void end_job(simulation *s, td_job *job) {
    td_sched_remove(&s->sched, job);
    TD_CONTAINER(job, sim_job, job)->ends++;
}

static void replace(simulation *s, td_lane *lane) {
    for (td_job *job; (job = td_lane_first_job(lane));) end_job(s, job);
    assert_int_equal(lane->places_taken, 0);
    td_sched_close_lane(lane);
    td_sched_open_lane(&s->sched, lane);
}

static void check_batch(simulation *s, const td_batch *batch) {
    const td_sched_policy *policy = &s->sched.policy;
    bool in_turn = policy->lanes == TD_LANES_IN_TURN;
    assert_in_range(batch->count, 1, policy->batch_size);
    assert_in_range(batch->lane->places_taken, 1, in_turn ? policy->batch_size : policy->places);
    assert_true(!in_turn || batch->lane->batch_count == 1);
    for (uint32_t i = 0; i < batch->count; i++) {
        const sim_job *j = TD_CONTAINER(batch->jobs[i], sim_job, job);
        assert_true(batch->count == 1 || j->job.batch_class == TD_BATCH_SHARED);
        if (!j->job.sequence) continue;
        assert_ptr_equal(j->job.sequence->lane, batch->lane);
        assert_in_range(j->job.sequence->sent, 1, policy->sequences.most_sent);
        const sim_job *before = s->last_sent[j->name];
        assert_true(!before || (before < j && before->job.batch != batch));
        s->last_sent[j->name] = j;
    }
}

static void decide(simulation *s) {
    for (td_sched_action a; td_sched_next(&s->sched, s->now_us, &a);) {
        assert_int_not_equal(a.verb, TD_SCHED_RECALL);
        if (a.verb == TD_SCHED_EXPIRE) TD_CONTAINER(a.job, sim_job, job)->ends++;
        if (a.verb == TD_SCHED_TIMEOUT) replace(s, a.lane);
        if (a.verb == TD_SCHED_SEND) check_batch(s, a.batch);
    }
    assert_true(td_sched_deadline_us(&s->sched) > s->now_us);
}

static void arrive(simulation *s) {
    sim_job *j = &s->jobs[s->arrived++];
    j->name = below(&s->random, NAMES);
    j->job.deadline_us = below(&s->random, 4) ? TD_NEVER : s->now_us + below(&s->random, 9 * TD_MS);
    j->job.batch_class = below(&s->random, 16) ? TD_BATCH_SHARED : TD_BATCH_ALONE;
    bool taken = td_sched_has_room(&s->sched);
    if (taken && s->sched.policy.sequences.most_open && below(&s->random, 20))
        taken =
            td_sequences_admit(&s->sched.sequences, (td_str){&"abcdef"[j->name], 1},
                               below(&s->random, 2), s->now_us, &j->job.sequence) == TD_SEQUENCE_OK;
    if (taken) td_sched_push(&s->sched, &j->job, s->now_us);
    j->ends += !taken;
}

static void answer(simulation *s, td_lane *lane) {
    uint64_t id = lane->last_sent_id - below(&s->random, 4);
    td_batch *batch = td_sched_find_batch(&s->sched, lane, id);
    if (!batch) batch = td_lane_head(lane);
    if (!batch) return;
    td_job *job = td_batch_first_job(batch);
    if (job) end_job(s, job);
    s->answered += job != NULL;
    if (td_batch_first_job(batch)) {
        td_sched_heard(&s->sched, batch, s->now_us);
    } else {
        td_sched_finish(&s->sched, batch, 100, s->now_us);
    }
}

static void event(simulation *s) {
    uint64_t luck = below(&s->random, 200);
    td_lane *lane = &s->lanes[below(&s->random, LANES)];
    if (luck == 0) {
        replace(s, lane);
    } else if (luck < 3) {
        td_sequences_close(&s->sched.sequences, TD_STR("a"));
    } else if (luck < 12 && s->arrived) {
        sim_job *j = &s->jobs[s->arrived - 1 - below(&s->random, TD_MIN(s->arrived, (size_t)9))];
        if (!j->ends) end_job(s, &j->job);
    } else if (luck < 70 && s->arrived < JOBS) {
        arrive(s);
    } else {
        answer(s, lane);
    }
}

static td_sched_policy random_policy(uint64_t *random) {
    td_sched_policy policy = {.max_batch_bytes = 1,
                              .queue_timeout_us = 1000 * TD_SECOND,
                              .response_timeout_us = 10 * TD_MS,
                              .never_ahead = true};
    policy.lanes = (td_lanes)below(random, 3);
    policy.queue_size = 1 + (uint32_t)below(random, 20);
    policy.batch_size = 1 + (uint32_t)below(random, 4);
    policy.places = 1 + (uint32_t)below(random, 6);
    policy.max_delay_us = below(random, 3 * TD_MS);
    policy.adaptive = below(random, 2);
    policy.tickets = below(random, 4) == 0;
    if (below(random, 2)) return policy;
    policy.sequences.most_open = 1 + (uint32_t)below(random, NAMES);
    policy.sequences.most_sent = policy.lanes == TD_LANES_STEPPING ? 2 : 1;
    policy.sequences.most_jobs = policy.sequences.most_sent + 1 + (uint32_t)below(random, 3);
    policy.sequences.idle_us = 1 + below(random, 20 * TD_MS);
    policy.sequences.life_us = below(random, 2) * 50 * TD_MS;
    return policy;
}

static void run(simulation *s) {
    td_sched_policy policy = random_policy(&s->random);
    td_sched_init(&s->sched, &policy);
    for (size_t i = 0; i < LANES; i++) td_sched_open_lane(&s->sched, &s->lanes[i]);
    while (s->arrived < JOBS || s->sched.outstanding) {
        event(s);
        decide(s);
        assert_in_range(s->sched.sequences.count, 0, policy.sequences.most_open);
        s->now_us += below(&s->random, 500);
        assert_true(s->now_us < policy.queue_timeout_us); /* or a job was stranded until then */
    }
    for (size_t i = 0; i < LANES; i++) td_sched_close_lane(&s->lanes[i]);
    td_sched_fini(&s->sched);
}

static void every_job_ends_once_and_sequences_keep_their_lane_and_order(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        simulation *s = td_calloc(1, sizeof *s);
        s->random = seed;
        run(s);
        assert_true(s->answered >= JOBS / 20);
        for (size_t i = 0; i < JOBS; i++)
            if (s->jobs[i].ends != 1)
                fail_msg("seed %u, job %zu: %u ends", (unsigned)seed, i, s->jobs[i].ends);
        free(s);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_job_ends_once_and_sequences_keep_their_lane_and_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
