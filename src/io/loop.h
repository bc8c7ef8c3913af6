/* The event loop: libuv, plus what every user of it here needs. Loop thread only.
 * Timers and watches keep their libuv handle apart, so their owner may free itself at once, even
 * inside their callback. */
#pragma once

#include <errno.h>
#include <uv.h>

#include "base/clock.h"
#include "base/list.h"

typedef void td_callback(void *data);

typedef struct {
    uv_loop_t uv;
    uv_prepare_t before_poll;
    uv_idle_t no_wait;
    td_link tasks, next_turn;
    uint64_t started_us;
} td_loop;

void td_loop_init(td_loop *loop);
/* Runs until `uv_stop`. */
void td_loop_run(td_loop *loop);
/* Every timer and watch must be freed by now. */
void td_loop_fini(td_loop *loop);
/* The time not spent waiting for events. */
uint64_t td_loop_busy_us(td_loop *loop);

/* Work to do once, after the events at hand and before the loop waits again. This is how many
 * arrivals become one write, and how a callback avoids running inside its caller. */
typedef struct {
    td_link link;
    td_callback *run;
    void *data;
} td_task;

/* Does nothing if the task is pending already. */
void td_task_post(td_loop *loop, td_task *task);
/* The same, but only after the loop has looked for events again, which it does without waiting. */
void td_task_post_next_turn(td_loop *loop, td_task *task);
void td_task_cancel(td_task *task);

typedef struct td_timer td_timer;

td_timer *td_timer_new(td_loop *loop, td_callback *fired, void *data);
/* Fires once, at `due_us` or up to a millisecond or two later; TD_NEVER stops it. */
void td_timer_set(td_timer *timer, uint64_t due_us);
/* The same, unless it is due sooner already: cheap enough to call for every request. */
void td_timer_advance(td_timer *timer, uint64_t due_us);
void td_timer_free(td_timer *timer);

/* Calls back while a descriptor is readable or in error, and writable if asked. */
typedef struct td_watch td_watch;
typedef void td_watch_callback(void *data, bool readable, bool writable);

/* Makes `fd` non-blocking. It stays the caller's, to close after `td_watch_free`. */
td_watch *td_watch_new(td_loop *loop, int fd, td_watch_callback *ready, void *data);
void td_watch_readable(td_watch *watch, bool wanted);
void td_watch_writable(td_watch *watch, bool wanted);
void td_watch_free(td_watch *watch);

/* By what a non-blocking read has just returned: whether no more will ever come. */
static inline bool td_read_has_ended(ssize_t count) {
    return count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
}

/* Runs `work` on a thread of its own, then `done` on the loop. Not on libuv's pool: four long jobs
 * would hold up every other. */
void td_loop_offload(td_loop *loop, td_callback *work, td_callback *done, void *data);
