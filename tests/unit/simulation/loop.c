/* The clock, the timers and the log. Time jumps to the next timer, which fires exactly when due. */
#include <inttypes.h>
#include <stdio.h>

#include "world.h"

REPLACES(td_now_us);
REPLACES(td_timer_new);
REPLACES(td_timer_set);
REPLACES(td_timer_advance);
REPLACES(td_timer_free);
REPLACES(td_log_wants);
REPLACES(td_log_at);

enum { MOST_STEPS_IN_AN_INSTANT = 10000 };

struct td_timer {
    td_link link;
    uint64_t due_us;
    td_callback *fired;
    void *data;
};

uint64_t stand_in_td_now_us(void) {
    return world.now_us;
}

td_timer *stand_in_td_timer_new(td_loop *loop, td_callback *fired, void *data) {
    (void)loop;
    td_timer *timer = td_malloc(sizeof *timer);
    *timer = (td_timer){.due_us = TD_NEVER, .fired = fired, .data = data};
    td_list_append(&world.timers, &timer->link);
    return timer;
}

void stand_in_td_timer_set(td_timer *timer, uint64_t due_us) {
    timer->due_us = due_us;
}

void stand_in_td_timer_advance(td_timer *timer, uint64_t due_us) {
    timer->due_us = TD_MIN(timer->due_us, due_us);
}

void stand_in_td_timer_free(td_timer *timer) {
    if (timer) td_list_remove(&timer->link);
    free(timer);
}

bool stand_in_td_log_wants(td_level level) {
    (void)level;
    return world.tracing;
}

void stand_in_td_log_at(td_level level, const char *format, ...) {
    (void)level;
    va_list args;
    va_start(args, format);
    printf("%4" PRIu64 ".%06" PRIu64 " ", world.now_us / TD_SECOND, world.now_us % TD_SECOND);
    vprintf(format, args);
    putchar('\n');
    va_end(args);
}

static void run_tasks(void) {
    unsigned steps = 0;
    for (td_link *link; (link = td_list_pop(&world.loop.tasks));) {
        require(++steps < MOST_STEPS_IN_AN_INSTANT, "tasks post each other without end");
        td_task *task = TD_CONTAINER(link, td_task, link);
        task->run(task->data);
    }
}

static void settle(void) {
    run_tasks();
    while (world.pressing && td_sched_has_room(&world.serving->model->sched)) {
        sim_call_patiently();
        run_tasks();
    }
    sim_pools_check();
    sim_processes_check();
}

static td_timer *next_timer(uint64_t until_us) {
    td_timer *next = NULL;
    TD_EACH(td_timer, timer, &world.timers, link) {
        if (timer->due_us <= until_us && (!next || timer->due_us < next->due_us)) next = timer;
    }
    return next;
}

void sim_run_for(uint64_t span_us) {
    uint64_t until_us = world.now_us + span_us;
    unsigned steps = 0;
    settle();
    for (td_timer *timer; (timer = next_timer(until_us));) {
        steps = timer->due_us > world.now_us ? 0 : steps + 1;
        require(steps < MOST_STEPS_IN_AN_INSTANT, "timers fire without end, and no time passes");
        world.now_us = TD_MAX(world.now_us, timer->due_us);
        timer->due_us = TD_NEVER;
        timer->fired(timer->data);
        settle();
    }
    world.now_us = until_us;
}
