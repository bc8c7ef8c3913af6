#include "cli/server.h"

#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/cli.h"
#include "cli/ports.h"
#include "cli/startup.h"
#include "cli/startup_bar.h"
#include "metrics/catalog.h"
#include "metrics/sampler.h"
#include "metrics/vitals.h"

/* After the time for requests is up: for killed workers to go, and their errors to be sent. */
#define LAST_WORDS_US (3 * TD_SECOND)

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

typedef struct {
    const td_server_args *args;
    td_loop loop;
    td_host host;
    td_registry registry;
    td_workflows workflows;
    td_keys keys;
    td_api api;
    td_ports ports;
    td_vitals vitals;
    td_sampler *sampler;
    td_startup_bar bar;
    uv_signal_t signals[TD_COUNT(stop_signals)];
    td_task give_up;
    td_timer *delay, *last_deadline;
    bool started;
    int status;
    td_error failure;
    bool failure_is_logged;
} server;

static void prepare_process(void) {
    /* A descriptor of ours must never take the number of a standard stream that was closed. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
    signal(SIGPIPE, SIG_IGN);
    setlocale(LC_CTYPE, "C.UTF-8"); /* libarchive converts names to it */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < TD_MIN(files.rlim_max, 65536U)) {
        files.rlim_cur = TD_MIN(files.rlim_max, 65536U);
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Keep freed bodies for the next ones: faulting their pages in again is several times slower
     * than receiving them. */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

static void stop(server *s, uint64_t drain_us) {
    if (drain_us) td_api_settle(&s->api);
    td_workflows_stop(&s->workflows, drain_us);
    td_registry_stop(&s->registry, drain_us);
    td_api_drain(&s->api, &s->registry.changed);
    td_timer_advance(s->last_deadline, td_now_us() + drain_us + LAST_WORDS_US);
}

static void begin_drain(server *s, const char *advice) {
    uint64_t seconds = td_number(s->args->settings, TD_S_SHUTDOWN_TIMEOUT);
    td_say_and_log("Stopping: accepted requests have %u s to finish.%s", (unsigned)seconds, advice);
    stop(s, seconds * TD_SECOND);
}

static void end_delay(void *data) {
    server *s = data;
    if (!s->registry.stopping) begin_drain(s, "");
}

/* A balancer hears of the end only after the signal, and sends requests until then. Clients that
 * hold a connection never pass it again, unless they are made to. */
static void begin_delay(server *s, uint64_t seconds) {
    td_say_and_log("Leaving: not ready, but serving for %u s more.", (unsigned)seconds);
    s->registry.leaving = true;
    td_api_shed(&s->api);
    td_timer_set(s->delay, td_now_us() + seconds * TD_SECOND);
}

static void on_signal(uv_signal_t *handle, int number) {
    server *s = handle->data;
    uint64_t delay_s = td_number(s->args->settings, TD_S_SHUTDOWN_DELAY);
    if (number == SIGINT && s->registry.stopping) {
        stop(s, 0);
    } else if (number == SIGINT) {
        begin_drain(s, " Press Ctrl-C again to stop now.");
    } else if (s->registry.stopping || s->registry.leaving) {
        return; /* supervisors repeat SIGTERM without meaning haste */
    } else if (delay_s) {
        begin_delay(s, delay_s);
    } else {
        begin_drain(s, "");
    }
}

static void stop_now(void *data) {
    stop(data, 0);
}

static void leave_loop(void *data) {
    uv_stop(&((server *)data)->loop.uv);
}

static void note_load_failure(server *s, const td_error *err, const char *metavar, bool is_logged) {
    if (err->code == TD_WITHDRAWN || s->status != 0 ||
        !td_enabled(s->args->settings, TD_S_EXIT_ON_LOAD_FAILURE))
        return;
    s->status = TD_EXIT_FAILURE;
    s->failure = *err;
    s->failure_is_logged = is_logged && err->code != TD_CONFLICT;
    if (err->code == TD_CONFLICT) {
        bool has_stop = td_str_ends_i(td_str_of(err->message), ".");
        td_fail(&s->failure, TD_CONFLICT, "%s%s Give each its own name, as NAME=%s", err->message,
                has_stop ? "" : ".", metavar);
    }
    td_task_post(&s->loop, &s->give_up);
}

static void on_startup_workflow(void *data, const td_workflow *w, const td_error *err) {
    server *s = data;
    if (s->registry.stopping) return;
    if (err) {
        note_load_failure(s, err, "FILE.war", true);
    } else {
        unsigned count = w->bundle.spec.graph.count;
        td_say_and_log("Workflow %s is READY (%u node%s): %s/wfpredict/%s", w->name, count,
                       count == 1 ? "" : "s", s->ports.addresses[TD_ROLE_INFERENCE].url, w->name);
    }
}

static void on_startup_model(void *data, td_model *m, const td_error *err) {
    server *s = data;
    if (s->registry.stopping) return;
    if (m) {
        const td_package *p = &m->package;
        td_say_and_log("Model %s %s is READY (%s, %u worker%s): %s/predictions/%s%s%s", p->name,
                       p->version, p->native ? p->native : "python", m->target_workers,
                       m->target_workers == 1 ? "" : "s", s->ports.addresses[TD_ROLE_INFERENCE].url,
                       p->name, m->is_default ? "" : "/", m->is_default ? "" : p->version);
    } else {
        /* Those that could not be registered are logged in the same words; a worker's is not. */
        note_load_failure(s, err, "MODEL", !td_list_empty(&s->registry.failures));
    }
}

static void announce_start(server *s) {
    s->started = true;
    if (!s->args->only_model) td_startup_check_settings(&s->registry);
    td_ports_announce(&s->ports);
    TD_EACH(td_model, m, &s->registry.models, link) {
        if (td_model_state_of(m) != TD_STATE_READY)
            td_say("Model %s %s is %s", m->package.name, m->package.version,
                   td_model_state_name(td_model_state_of(m)));
    }
    td_say_and_log("Model server started."); /* TorchServe's line: scripts wait for it */
    if (s->args->started_fd < 0) return;
    td_log_flush();
    if (write(s->args->started_fd, "", 1) < 0) td_log(TD_DEBUG, "The starting command has gone");
    close(s->args->started_fd);
}

static void on_progress(void *data) {
    server *s = data;
    const td_registry *r = &s->registry;
    td_api_unpark(&s->api);
    if (!s->started && !r->opening_at_startup && !r->stopping && s->status == 0) announce_start(s);
    if (r->stopping && td_registry_is_empty(r) && td_list_empty(&s->workflows.list) &&
        td_api_is_idle(&s->api))
        leave_loop(s);
}

static bool start(server *s, td_error *err) {
    const td_server_args *args = s->args;
    bool ok = td_host_init(&s->host, &s->loop, args->settings, args->command, err) &&
              td_catalog_configure(s->host.metrics, args->settings, err);
    td_vitals_init(&s->vitals, &s->loop, s->host.metrics);
    td_registry_init(&s->registry, &s->host);
    td_startup_bar_init(&s->bar, &s->registry);
    td_workflows_init(&s->workflows, &s->registry);
    td_keys_init(&s->keys, args->settings);
    td_api_init(&s->api, &s->registry, &s->keys);
    s->api.workflows = &s->workflows;
    s->registry.changed = (td_task){.run = on_progress, .data = s};
    s->give_up = (td_task){.run = stop_now, .data = s};
    s->delay = td_timer_new(&s->loop, end_delay, s);
    s->last_deadline = td_timer_new(&s->loop, leave_loop, s);
    for (size_t i = 0; i < TD_COUNT(stop_signals); i++) {
        uv_signal_init(&s->loop.uv, &s->signals[i]);
        s->signals[i].data = s;
        /* Under nohup a closed terminal is no reason to stop. */
        if (stop_signals[i] == SIGHUP && signal(SIGHUP, SIG_IGN) == SIG_IGN) continue;
        uv_signal_start(&s->signals[i], on_signal, stop_signals[i]);
    }
    td_task_post(&s->loop, &s->registry.changed);
    return ok && td_ports_open(&s->ports, &s->api, err) &&
           td_startup_load(&s->workflows, args,
                           &(td_startup_listener){on_startup_model, on_startup_workflow, s}, err);
}

static void start_sampler(server *s) {
    td_host *h = &s->host;
    td_error ignored; /* the sampler tells when its script cannot run */
    char *python = *td_text(h->settings, TD_S_SYSTEM_METRICS_CMD)
                       ? td_host_find_python(h, h->settings, &ignored)
                       : NULL;
    s->sampler = td_sampler_new(&(td_sampler_args){h->loop, &h->reaper, h->metrics, h->settings,
                                                   python, h->lib_dir, h->gpus.count > 0});
    free(python);
}

static void start_log(const td_settings *s) {
    const char *folder = td_text(s, TD_S_LOG_LOCATION);
    /* Whoever turns the files off means all five. */
    bool no_metrics = !*folder && td_source_of(s, TD_S_METRICS_LOCATION) == TD_FROM_DEFAULT;
    td_log_start(&(td_log_files){folder, no_metrics ? "" : td_text(s, TD_S_METRICS_LOCATION),
                                 td_number(s, TD_S_LOG_ROLL_SIZE),
                                 (unsigned)td_number(s, TD_S_LOG_ROLLS_KEPT)});
}

static int fail(const char *message) {
    if (td_log_current_format() != TD_LOG_JSON) return td_cli_fail("%s", message);
    td_log(TD_ERROR, "%s", message);
    td_log_flush();
    return TD_EXIT_FAILURE;
}

static void finish(server *s) {
    td_startup_bar_fini(&s->bar);
    td_sampler_free(s->sampler);
    td_vitals_fini(&s->vitals);
    td_api_fini(&s->api);
    td_ports_fini(&s->ports);
    td_keys_fini(&s->keys);
    if (!td_registry_is_empty(&s->registry)) {
        /* Something is stuck in the kernel, and a normal exit would wait for its thread. */
        _exit(fail("a worker or a file operation did not end; exiting without it"));
    }
    /* Closing a handle restores the default action, and a late signal must not spoil the exit. */
    sigset_t late;
    sigemptyset(&late);
    for (size_t i = 0; i < TD_COUNT(stop_signals); i++) {
        sigaddset(&late, stop_signals[i]);
        pthread_sigmask(SIG_BLOCK, &late, NULL);
        uv_close((uv_handle_t *)&s->signals[i], NULL);
        signal(stop_signals[i], SIG_IGN);
    }
    td_timer_free(s->delay);
    td_timer_free(s->last_deadline);
    s->registry.stopping = true; /* after a start that failed, nobody is to hear of more */
    td_workflows_fini(&s->workflows);
    td_registry_fini(&s->registry);
    td_host_fini(&s->host);
    td_loop_fini(&s->loop);
}

int td_server_run(const td_server_args *args) {
    prepare_process();
    /* Not where a program reads the log, nor over the prompt that follows --start. */
    td_bars_enable(td_log_current_format() == TD_LOG_PLAIN && args->started_fd < 0);
    start_log(args->settings);
    server s = {.args = args};
    td_loop_init(&s.loop);
    if (start(&s, &s.failure)) {
        start_sampler(&s);
        td_registry_sweep(&s.registry);
        td_loop_run(&s.loop);
    } else {
        s.status = TD_EXIT_FAILURE;
    }
    finish(&s);
    /* A terminal shows the log just above. Elsewhere, scripts find the cause in the last line. */
    if (s.failure_is_logged && td_log_current_format() == TD_LOG_PLAIN && isatty(STDOUT_FILENO) &&
        isatty(STDERR_FILENO))
        return fail("stopped because of the error above");
    if (s.status != 0) return fail(s.failure.message);
    td_say_and_log("Stopped.");
    td_log_flush();
    return 0;
}
