/* A model's queue, batcher, pool, restarts and autoscaler, as the server runs them, in a world that
 * a seed decides. All of src/model and src/sched is real, down to the frames. The clock, the
 * timers, the workers' processes and their sockets are stand-ins, as are the callers and the
 * operator.
 *
 * Each stand-in judges what is done to it, from its own records, at the moment that it happens. */
#pragma once

#include "model/internal.h"
#include "sched/simulation.h"

/* Declares `stand_in_NAME`, which the linker puts in place of NAME: see CMakeLists.txt. */
#define REPLACES(name) __typeof__(name) stand_in_##name __asm__("__wrap_" #name)

#define require(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))
_Noreturn void sim_fail(const char *format, ...) TD_PRINTF(1, 2);

/* What the histories must reach, or they show nothing. */
typedef enum {
    SEEN_ANSWER,
    SEEN_CANCEL,
    SEEN_QUEUE_FULL,
    SEEN_UNAVAILABLE,
    SEEN_EXPIRY,
    SEEN_LOST_WITH_WORKER,
    SEEN_SKIPPED_BATCH,
    SEEN_PAUSE,
    SEEN_FAILED_LOAD,
    SEEN_GIVEN_UP,
    SEEN_SILENCE_ENDED,
    SEEN_DRAIN_CUT,
    SEEN_GROWTH,
    SEEN_SHRINKING,
    SEEN_SLEEP,
    SEEN_HAND_OVER,
    SEEN_COUNT,
} sim_seen;

typedef enum { SIM_PLAIN, SIM_STEPS, SIM_ASYNC } sim_mode;

/* One history's settings. */
typedef struct {
    sim_mode mode;
    bool sequences, tickets, adaptive, autoscale, streams;
    uint64_t queue_size, batch_size, delay_ms, client_timeout_ms;
    uint64_t queue_timeout_s, response_timeout_s, startup_timeout_s, retry_window_s;
    uint64_t drain_s, idle_s, down_after_s;
} sim_plan;

/* A model, and what its operator asked of it. */
typedef struct {
    td_link link;
    td_watcher watcher;
    td_model *model;
    unsigned least, most;
    bool stopped, removed;
    bool troubled; /* a worker of it has failed */
    unsigned in_hand;
    uint64_t scaled_us, asked_us;
    unsigned failed_worker_id; /* the last to fail to load, */
    uint64_t failed_us;        /* and when */
    uint64_t stop_by_us;       /* once stopped: the end of its time to drain */
} sim_pool;

typedef struct {
    uint64_t random, now_us;
    bool tracing;
    sim_plan plan;
    td_loop loop;
    td_host host;
    td_link timers, processes, pools;
    sim_pool *serving, *standby;
    td_buf calls;             /* pointers, by id */
    uint64_t service_us;      /* the most that a batch, or a chunk of it, takes */
    uint64_t paused_us;       /* the time that slow readers have added to batches' limits, in all */
    uint64_t paused_until_us; /* when the last such addition runs out */
    unsigned bad_loads;       /* of 100 */
    unsigned fatal_batches;   /* of 1,000 */
    bool pressing;            /* callers keep the queue full */
} sim_world;

extern sim_world world;
extern uint64_t sim_tally[SEEN_COUNT];

static inline uint64_t any_below(uint64_t bound) {
    return below(&world.random, bound);
}

static inline bool one_in(uint64_t count) {
    return any_below(count) == 0;
}

/* loop.c: runs tasks and timers until the time has passed, and `sim_pools_check` after each. */
void sim_run_for(uint64_t span_us);

/* processes.c */
void sim_disturb_a_process(void);
void sim_thaw_processes(void);
void sim_processes_check(void);
/* Cuts what is left of their time to drain. */
void sim_processes_note_removal(const sim_pool *pool);
unsigned sim_count_serving(const sim_pool *pool);

/* callers.c */
void sim_call(void);
/* With no limit of its own, and no pauses. The result is its id. */
uint32_t sim_call_patiently(void);
bool sim_was_answered(uint32_t id);
void sim_hang_up(void);
void sim_note_started(uint32_t id);
void sim_note_killed(uint32_t id);
bool sim_is_awaited(uint32_t id);
/* How long it has been since the caller sent it. */
uint64_t sim_waited_us(td_job *job);
void sim_note_hand_over(sim_pool *from, sim_pool *to);
/* Every call must have ended. */
void sim_callers_fini(void);

/* pools.c */
sim_pool *sim_pool_new(unsigned least, unsigned most);
void sim_pool_release(sim_pool *pool);
void sim_pool_scale(sim_pool *pool, unsigned least, unsigned most);
void sim_pool_remove(sim_pool *pool, uint64_t drain_us);
sim_pool *sim_pool_of(const td_model *model);
unsigned sim_count_staying(const sim_pool *pool);
void sim_pools_check(void);

/* history.c */
void sim_live(uint64_t seed, bool tracing);
