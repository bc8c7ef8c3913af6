#include "io/loop.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* These calls fail only if the process cannot work at all. */
static void must(int status, const char *what) {
    if (status == 0) return;
    fprintf(stderr, "torchd: %s: %s\n", what, uv_strerror(status));
    abort();
}

static void run_tasks(uv_prepare_t *handle) {
    td_loop *loop = handle->data;
    for (td_link *link; (link = td_list_pop(&loop->tasks));) {
        td_task *task = TD_CONTAINER(link, td_task, link);
        task->run(task->data);
    }
}

static void begin_turn(uv_idle_t *handle) {
    td_loop *loop = handle->data;
    for (td_link *link; (link = td_list_pop(&loop->next_turn));) td_list_append(&loop->tasks, link);
    uv_idle_stop(handle);
}

void td_loop_init(td_loop *loop) {
    must(uv_loop_init(&loop->uv), "cannot make the event loop");
    uv_loop_configure(&loop->uv, UV_METRICS_IDLE_TIME);
    td_list_init(&loop->tasks);
    td_list_init(&loop->next_turn);
    uv_idle_init(&loop->uv, &loop->no_wait);
    loop->no_wait.data = loop;
    loop->started_us = td_now_us();
    uv_prepare_init(&loop->uv, &loop->before_poll);
    loop->before_poll.data = loop;
    uv_prepare_start(&loop->before_poll, run_tasks);
}

void td_loop_run(td_loop *loop) {
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

void td_loop_fini(td_loop *loop) {
    uv_close((uv_handle_t *)&loop->before_poll, NULL);
    uv_close((uv_handle_t *)&loop->no_wait, NULL);
    uv_run(&loop->uv, UV_RUN_NOWAIT);
    uv_loop_close(&loop->uv);
}

uint64_t td_loop_busy_us(td_loop *loop) {
    uint64_t idle_us = uv_metrics_idle_time(&loop->uv) / 1000;
    return td_now_us() - loop->started_us - idle_us;
}

void td_task_post(td_loop *loop, td_task *task) {
    if (!td_linked(&task->link)) td_list_append(&loop->tasks, &task->link);
}

void td_task_post_next_turn(td_loop *loop, td_task *task) {
    if (td_linked(&task->link)) return;
    td_list_append(&loop->next_turn, &task->link);
    uv_idle_start(&loop->no_wait, begin_turn);
}

void td_task_cancel(td_task *task) {
    td_list_remove(&task->link);
}

static void free_owner(uv_handle_t *handle) {
    free(handle->data);
}

struct td_timer {
    uv_timer_t uv;
    uint64_t due_us;
    td_callback *fired;
    void *data;
};

static void on_timer(uv_timer_t *handle) {
    td_timer *timer = handle->data;
    /* libuv's clock is coarser than ours, and can run a timer a little early. */
    if (td_now_us() < timer->due_us) {
        td_timer_set(timer, timer->due_us);
        return;
    }
    timer->due_us = TD_NEVER;
    timer->fired(timer->data);
}

td_timer *td_timer_new(td_loop *loop, td_callback *fired, void *data) {
    td_timer *timer = td_malloc(sizeof *timer);
    *timer = (td_timer){.due_us = TD_NEVER, .fired = fired, .data = data};
    uv_timer_init(&loop->uv, &timer->uv);
    timer->uv.data = timer;
    return timer;
}

void td_timer_set(td_timer *timer, uint64_t due_us) {
    timer->due_us = due_us;
    if (due_us == TD_NEVER) {
        uv_timer_stop(&timer->uv);
        return;
    }
    uint64_t now_us = td_now_us();
    uv_update_time(timer->uv.loop);
    /* Never 0: libuv would run a timer that sets itself again without polling in between. */
    uv_timer_start(&timer->uv, on_timer, due_us > now_us ? (due_us - now_us - 1) / TD_MS + 1 : 1,
                   0);
}

void td_timer_advance(td_timer *timer, uint64_t due_us) {
    if (due_us < timer->due_us) td_timer_set(timer, due_us);
}

void td_timer_free(td_timer *timer) {
    if (timer) uv_close((uv_handle_t *)&timer->uv, free_owner);
}

struct td_watch {
    uv_poll_t uv;
    int events;
    td_watch_callback *ready;
    void *data;
};

static void on_poll(uv_poll_t *handle, int status, int events) {
    td_watch *watch = handle->data;
    /* libuv has stopped it, but a reader gets the bytes that came before the error first. */
    if (status < 0) uv_poll_start(handle, watch->events, on_poll);
    watch->ready(watch->data, status < 0 || (events & UV_READABLE), events & UV_WRITABLE);
}

td_watch *td_watch_new(td_loop *loop, int fd, td_watch_callback *ready, void *data) {
    td_watch *watch = td_malloc(sizeof *watch);
    *watch = (td_watch){.events = UV_READABLE, .ready = ready, .data = data};
    must(uv_poll_init(&loop->uv, &watch->uv, fd), "cannot watch a descriptor");
    watch->uv.data = watch;
    uv_poll_start(&watch->uv, UV_READABLE, on_poll);
    return watch;
}

static void want(td_watch *watch, int event, bool wanted) {
    int events = wanted ? watch->events | event : watch->events & ~event;
    if (events == watch->events) return;
    watch->events = events;
    uv_poll_start(&watch->uv, events, on_poll); /* no events stops it */
}

void td_watch_readable(td_watch *watch, bool wanted) {
    want(watch, UV_READABLE, wanted);
}

void td_watch_writable(td_watch *watch, bool wanted) {
    want(watch, UV_WRITABLE, wanted);
}

void td_watch_free(td_watch *watch) {
    if (watch) uv_close((uv_handle_t *)&watch->uv, free_owner);
}

typedef struct {
    uv_async_t finished;
    pthread_t thread;
    bool threaded;
    td_callback *work, *done;
    void *data;
} offload;

static void *on_thread(void *data) {
    offload *o = data;
    o->work(o->data);
    uv_async_send(&o->finished);
    return NULL;
}

static void on_loop(uv_async_t *handle) {
    offload *o = handle->data;
    if (o->threaded) pthread_join(o->thread, NULL);
    uv_close((uv_handle_t *)handle, free_owner);
    o->done(o->data);
}

void td_loop_offload(td_loop *loop, td_callback *work, td_callback *done, void *data) {
    offload *o = td_malloc(sizeof *o);
    *o = (offload){.work = work, .done = done, .data = data};
    must(uv_async_init(&loop->uv, &o->finished, on_loop), "cannot wake the event loop");
    o->finished.data = o;
    o->threaded = pthread_create(&o->thread, NULL, on_thread, o) == 0;
    if (!o->threaded) on_thread(o); /* out of threads: slow is better than not at all */
}
