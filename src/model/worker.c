/* The life of a worker: start, load, serve, end, and start again. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fs.h"
#include "model/internal.h"

/* For a worker whose socket has closed to exit by itself, which tells its real status. */
#define EXIT_GRACE_US (2 * TD_SECOND)
/* In a row, with no batch finished between them. */
enum { MAX_DEATHS_OF_FORKS = 3 };

static uint64_t seconds_us(const td_worker *w, td_setting id) {
    return td_number(&w->model->settings, id) * TD_SECOND;
}

static void enter(td_worker *w, td_worker_state state, uint64_t deadline_us) {
    w->state = state;
    td_timer_set(w->timer, deadline_us);
    td_model_changed(w->model);
}

static void worker_free(td_worker *w) {
    td_model_changed(w->model);
    td_list_remove(&w->link);
    td_timer_free(w->timer);
    td_timer_free(w->shelf_timer);
    free(w->label);
    free(w->last_failure);
    free(w);
}

static bool note_failure(td_worker *w, const td_error *cause) {
    free(w->last_failure);
    w->last_failure = td_strdup(cause->message);
    return td_model_note_failure(w->model, cause);
}

static void note_load_failure(td_worker *w, const td_error *cause) {
    /* It may hold what is wrong, such as a library that has since been mended. */
    td_template_drop(w->model);
    w->load_failed = true;
    w->failure_kind = TD_FAILED_TO_LOAD;
    if (note_failure(w, cause)) {
        td_log(TD_ERROR, "%s failed to load: %s\n%s", w->label, cause->message,
               cause->detail ? cause->detail : "");
    } else {
        td_log(TD_WARN, "%s failed to load, for the same reason", w->label);
    }
}

static void fail_started_batch(td_worker *w, const td_error *cause) {
    td_worker_recall(w);
    const td_batch *head = td_lane_head(&w->lane);
    bool in_batch = head && head->id <= atomic_load(&w->gate->started);
    w->failure_kind = in_batch ? TD_DIED_IN_BATCH : TD_DIED_IDLE;

    td_error err = *cause;
    td_error_prefix(&err, "Worker died. ");
    td_log(TD_ERROR, "%s: %s", w->label, err.message);
    note_failure(w, &err);
    for (td_job *job; (job = td_lane_first_job(&w->lane));)
        td_dispatch_fail(td_request_of(job), &err);
    td_sched_close_lane(&w->lane);
}

void td_worker_abort(td_worker *w, const td_error *cause) {
    td_child_kill(&w->child);
    if (w->state == TD_WORKER_LOADING && td_understudy_takes_over(w, cause)) return;
    if (w->state == TD_WORKER_LOADING) note_load_failure(w, cause);
    if (w->state == TD_WORKER_READY) fail_started_batch(w, cause);
    td_channel_close(&w->channel);
    enter(w, TD_WORKER_ENDING, TD_NEVER);
}

static void plan_restart(td_worker *w) {
    uint64_t now_us = td_now_us();
    uint64_t delay_us =
        td_backoff_failed(&w->backoff, w->failure_kind, seconds_us(w, TD_S_RETRY_WINDOW), now_us);
    /* The template may hold the cause, such as old code or a library that a fork upsets. */
    if (delay_us == TD_NEVER || w->backoff.failures >= MAX_DEATHS_OF_FORKS)
        td_template_drop(w->model);
    if (delay_us != TD_NEVER) {
        td_log(TD_DEBUG, "%s starts again in %" PRIu64 " ms", w->label, delay_us / TD_MS);
        enter(w, TD_WORKER_WAITING, now_us + delay_us);
        return;
    }
    td_log(TD_ERROR,
           "%s is not started again: it has been failing for maxRetryTimeoutInSec. Mend the cause, "
           "then scale the model",
           w->label);
    enter(w, TD_WORKER_GIVEN_UP, TD_NEVER);
}

static void start(td_worker *w);

static void on_exited(void *data, int wait_status) {
    td_worker *w = data;
    td_channel_drain(&w->channel); /* finished work, or the reason that loading failed */
    td_tap_close(&w->out);
    td_tap_close(&w->err);
    if (w->state != TD_WORKER_ENDING) {
        /* Once it serves, its output may be about other callers' requests: that stays in the log.
         */
        bool quote = w->state == TD_WORKER_LOADING && w->err.last_line[0];
        char *how = td_child_describe_exit(wait_status);
        td_error cause;
        /* We did not kill it, so the kernel did. SageMaker makes room when a load fails so. */
        bool out_of_memory = w->state == TD_WORKER_LOADING && WIFSIGNALED(wait_status) &&
                             WTERMSIG(wait_status) == SIGKILL;
        td_fail(&cause, out_of_memory ? TD_OUT_OF_MEMORY : TD_INTERNAL, "The process %s%s%s", how,
                quote ? " after: " : "", quote ? w->err.last_line : "");
        td_worker_abort(w, &cause);
        free(how);
    }
    td_gate_unmap(w->gate);
    w->gate = NULL;
    if (w->retiring) {
        worker_free(w);
    } else if (w->starts_over) {
        w->starts_over = false;
        start(w);
    } else {
        plan_restart(w);
    }
}

static void on_channel_end(void *data, size_t oversize_bytes) {
    td_worker *w = data;
    if (oversize_bytes) {
        td_error cause;
        td_fail(&cause, TD_INTERNAL, "It sent a frame of %zu bytes, which is over the limit",
                oversize_bytes);
        td_worker_abort(w, &cause);
        return;
    }
    w->lane.accepting = w->lane.finishing = false;
    td_timer_advance(w->timer, td_now_us() + EXIT_GRACE_US);
}

static void begin_loading(td_worker *w) {
    enter(w, TD_WORKER_LOADING, td_now_us() + seconds_us(w, TD_S_STARTUP_TIMEOUT));
}

static void launch(td_worker *w, bool may_seed) {
    td_error err;
    if (td_launch(w, may_seed, &err)) {
        begin_loading(w);
    } else {
        note_load_failure(w, &err);
        plan_restart(w);
    }
}

static void start(td_worker *w) {
    w->started_wall_us = td_wall_us();
    w->child = (td_child){.exited = on_exited, .data = w};
    w->channel = (td_channel){.on_frame = td_frames_receive, .on_end = on_channel_end, .data = w};
    w->awaits_template = td_template_will_fork(w->model);
    if (w->awaits_template) {
        enter(w, TD_WORKER_LOADING, TD_NEVER);
    } else {
        launch(w, true);
    }
}

bool td_worker_take_fork(td_worker *w, pid_t pid, td_ends *ends, td_error *err) {
    if (!td_launch_forked(w, pid, ends, err)) return false;
    w->awaits_template = false;
    begin_loading(w);
    return true;
}

void td_worker_start_afresh(td_worker *w) {
    w->awaits_template = false;
    launch(w, false);
}

static void on_deadline(void *data) {
    td_worker *w = data;
    if (w->state == TD_WORKER_WAITING) {
        td_series_record(w->model->meters.series[TD_METER_RESTARTS], 1);
        w->restarts++;
        start(w);
        return;
    }
    td_error cause;
    if (!w->channel.watch) {
        td_fail(&cause, TD_INTERNAL, "It closed its connection to the server");
    } else if (w->state == TD_WORKER_LOADING) {
        td_fail(&cause, TD_INTERNAL,
                "Loading took longer than the startup timeout of %" PRIu64
                " s; raise startupTimeout or --startup-timeout",
                seconds_us(w, TD_S_STARTUP_TIMEOUT) / TD_SECOND);
    } else {
        td_fail(&cause, TD_UNAVAILABLE, "It was being stopped, and did not finish in time");
    }
    td_worker_abort(w, &cause);
}

void td_worker_add(td_model *m) {
    td_worker *w = td_calloc(1, sizeof *w);
    w->model = m;
    w->id = m->host->next_worker_id++;
    w->place = td_pool_free_place(m);
    w->gpu_id = td_elastic_assign_gpu(m);
    w->label = td_format("W-%u-%s_%s", w->id, m->package.name, m->package.version);
    w->timer = td_timer_new(m->host->loop, on_deadline, w);
    td_list_append(&m->workers, &w->link);
    start(w);
}

void td_worker_loaded(td_worker *w) {
    td_meters_loaded(&w->model->meters, w->label, w->started_wall_us);
    w->model->elastic.rest = TD_AWAKE;
    w->has_loaded = true;
    w->answering_id = 0;
    w->load_failed = false;
    td_backoff_loaded(&w->backoff, td_now_us());
    td_sched_open_lane(&w->model->sched, &w->lane);
    td_log(TD_DEBUG, "%s is ready, as process %d", w->label, (int)w->child.pid);
    enter(w, TD_WORKER_READY, TD_NEVER);
    td_template_note_load_end(w);
    td_template_advise(w, td_wall_us() - TD_MIN(w->started_wall_us, td_wall_us()));
}

void td_worker_batch_ended(td_worker *w) {
    /* A batch whose callers have all left is not worth waiting for. */
    if (!w->retiring || td_lane_has_work(&w->lane)) return;
    td_sched_close_lane(&w->lane);
    td_channel_close(&w->channel); /* the worker exits at its end */
    enter(w, TD_WORKER_ENDING, td_now_us() + EXIT_GRACE_US);
}

void td_worker_recall(td_worker *w) {
    uint64_t started_id = td_gate_recall(w->gate, w->lane.last_sent_id);
    td_sched_recall(&w->model->sched, &w->lane, TD_MAX(started_id, w->answering_id));
}

static void stop_loading(td_worker *w) {
    td_template_note_load_end(w);
    td_child_kill(&w->child);
    td_channel_close(&w->channel);
    enter(w, TD_WORKER_ENDING, TD_NEVER);
}

void td_worker_start_over(td_worker *w) {
    if (w->state != TD_WORKER_LOADING || w->awaits_template) return;
    w->starts_over = true;
    stop_loading(w);
}

void td_worker_retire(td_worker *w, uint64_t deadline_us) {
    w->retiring = true;
    if (w->state == TD_WORKER_WAITING || w->state == TD_WORKER_GIVEN_UP || w->awaits_template) {
        worker_free(w);
    } else if (w->state == TD_WORKER_LOADING) {
        stop_loading(w);
    } else if (w->state == TD_WORKER_READY) {
        w->lane.finishing |= w->lane.accepting;
        w->lane.accepting = false;
        td_timer_advance(w->timer, deadline_us);
        td_worker_batch_ended(w);
    }
}

void td_worker_retry(td_worker *w) {
    w->backoff.failures = 0;
    w->load_failed = false;
    if (w->state == TD_WORKER_READY) return;
    w->has_loaded = false;
    if (w->state == TD_WORKER_WAITING || w->state == TD_WORKER_GIVEN_UP) start(w);
}

const char *td_worker_status(const td_worker *w) {
    if (w->retiring) return "UNLOADING";
    if (w->state == TD_WORKER_READY) return "READY";
    if (w->state == TD_WORKER_LOADING) return "LOADING";
    return w->state == TD_WORKER_GIVEN_UP ? "FAILED" : "RESTARTING";
}

uint64_t td_worker_memory(const td_worker *w) {
    char *path = td_format("/proc/%d/statm", (int)w->child.pid);
    td_buf text = {0};
    td_error ignored;
    td_read_text(path, &text, &ignored);
    td_str fields = td_buf_str(&text);
    int64_t pages = 0;
    td_str_cut(&fields, ' ');
    td_str_to_int(td_str_cut(&fields, ' '), &pages);
    td_buf_fini(&text);
    free(path);
    return (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE);
}
