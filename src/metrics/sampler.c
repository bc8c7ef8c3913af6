#include "metrics/sampler.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "metrics/machine.h"
#include "metrics/probe.h"
#include "metrics/reported.h"

/* The first reading only gives the CPU's figure something to start from. */
#define FIRST_SPAN_US (200 * TD_MS)

enum { MAX_GPUS = 64, GPU_FIGURES = 3 };

struct td_sampler {
    td_sampler_args args;
    td_timer *timer;
    td_probe probe;

    td_machine machine; /* the thread's, while `reading` */
    bool reading, has_read;
    td_series *figures[TD_MACHINE_FIGURES], *gpus[MAX_GPUS][GPU_FIGURES];

    char **command, **env; /* of the user's script, or NULL */
    td_reported collected;
};

static void read_machine(void *sampler) {
    td_machine_read(&((td_sampler *)sampler)->machine);
}

static void on_machine_read(void *sampler) {
    static const char *const names[TD_MACHINE_FIGURES] = {
        "CPUUtilization",  "DiskAvailable", "DiskUsage",        "DiskUtilization",
        "MemoryAvailable", "MemoryUsed",    "MemoryUtilization"};
    td_sampler *s = sampler;
    for (size_t i = 0; s->has_read && i < TD_MACHINE_FIGURES; i++) {
        if (isnan(s->machine.figures[i])) continue;
        if (!s->figures[i])
            s->figures[i] = td_catalog_hold_builtin(s->args.metrics, names[i], "Host", NULL);
        td_series_record(s->figures[i], s->machine.figures[i]);
    }
    if (!s->has_read) td_timer_set(s->timer, td_now_us() + FIRST_SPAN_US);
    s->has_read = true;
    s->reading = false;
}

/* NaN for "[N/A]", which nvidia-smi prints for what a card cannot tell. */
static double take_number(td_str *row) {
    int64_t number = 0;
    return td_str_to_int(td_str_trim(td_str_cut(row, ',')), &number) ? (double)number : NAN;
}

static bool on_gpu_row(void *sampler, td_str row) {
    static const char *const names[GPU_FIGURES] = {"GPUMemoryUtilization", "GPUMemoryUsed",
                                                   "GPUUtilization"};
    td_sampler *s = sampler;
    double index = take_number(&row), busy = take_number(&row), used = take_number(&row);
    if (!(index >= 0 && index < MAX_GPUS)) return true;
    const double figures[GPU_FIGURES] = {td_percent(used, take_number(&row)), used, busy};
    td_series **series = s->gpus[(int)index];
    char *id = td_format("%d", (int)index);
    for (size_t i = 0; i < GPU_FIGURES; i++) {
        if (isnan(figures[i])) continue;
        if (!series[i])
            series[i] = td_catalog_hold_builtin(s->args.metrics, names[i], "Host", id, NULL);
        td_series_record(series[i], figures[i]);
    }
    free(id);
    return true;
}

static bool discard(void *sampler, td_str line) {
    (void)sampler, (void)line;
    return true;
}

static bool on_collected(void *sampler, td_str line) {
    if (td_reported_record_line(&((td_sampler *)sampler)->collected, line)) return true;
    /* PID:BYTES is a worker's memory, which describe reads for itself. */
    int64_t number = 0;
    return td_str_to_int(td_str_cut(&line, ':'), &number) && td_str_to_int(line, &number);
}

/* As in TorchServe, it reads the workers' process ids from one line. */
static void run_collector(td_sampler *s) {
    td_buf pids = {0};
    TD_EACH(td_child, child, &s->args.reaper->children, link) {
        td_buf_printf(&pids, "%s%d", pids.len ? "," : "", (int)child->pid);
    }
    td_buf_add_char(&pids, '\n');
    td_probe_run(&s->probe, s->command, s->env, td_buf_str(&pids));
    td_buf_fini(&pids);
}

static void sample(void *sampler) {
    static char *const smi[] = {"/usr/bin/env", "nvidia-smi",
                                "--query-gpu=index,utilization.gpu,memory.used,memory.total",
                                "--format=csv,noheader,nounits", NULL};
    td_sampler *s = sampler;
    td_timer_set(s->timer,
                 td_now_us() + td_number(s->args.settings, TD_S_METRIC_INTERVAL) * TD_SECOND);
    if (s->command) {
        run_collector(s);
        return;
    }
    if (s->args.has_gpus && s->has_read) td_probe_run(&s->probe, smi, environ, TD_STR(""));
    if (s->reading) return;
    s->reading = true;
    td_loop_offload(s->args.loop, read_machine, on_machine_read, s);
}

/* TorchServe runs it in the folder that holds `ts`, so a path may be relative to that. */
static char *find_script(td_str word, const char *lib_dir) {
    char *beside_ts = td_format("%s/python/%.*s", lib_dir, TD_STR_ARG(word));
    if (td_is_file(beside_ts)) return beside_ts;
    free(beside_ts);
    return td_str_dup(word);
}

static char **collector_command(td_str words, const td_sampler_args *args) {
    char **argv = td_calloc(words.len + 2, sizeof *argv), **next = argv;
    *next++ = td_strdup(args->python ? args->python : "python3");
    while (words.len) {
        td_str word = td_str_trim(td_str_cut(&words, ' '));
        if (!word.len) continue;
        *next = next == argv + 1 ? find_script(word, args->lib_dir) : td_str_dup(word);
        next++;
    }
    return argv;
}

static char **collector_environment(const char *lib_dir) {
    size_t count = 0;
    while (environ[count]) count++;
    char **env = td_calloc(count + 2, sizeof *env), **next = env;
    const char *path = td_str_of(getenv("PYTHONPATH")).ptr;
    *next++ = td_format("PYTHONPATH=%s/python%s%s", lib_dir, *path ? ":" : "", path);
    for (size_t i = 0; i < count; i++)
        if (!td_str_starts_i(td_str_of(environ[i]), "PYTHONPATH=")) *next++ = td_strdup(environ[i]);
    return env;
}

td_sampler *td_sampler_new(const td_sampler_args *args) {
    if (td_enabled(args->settings, TD_S_DISABLE_SYSTEM_METRICS)) return NULL;
    td_sampler *s = td_calloc(1, sizeof *s);
    s->args = *args;
    s->probe = (td_probe){.loop = args->loop,
                          .reaper = args->reaper,
                          .name = "nvidia-smi",
                          .failure_level = TD_INFO, /* many images have GPUs, and not the tool */
                          .on_output = on_gpu_row,
                          .on_errors = discard,
                          .data = s};
    const char *script = td_text(args->settings, TD_S_SYSTEM_METRICS_CMD);
    if (*script) {
        s->command = collector_command(td_str_of(script), args);
        s->env = collector_environment(args->lib_dir);
        s->probe.name = "system_metrics_cmd";
        s->probe.failure_level = TD_WARN;
        s->probe.on_output = on_collected;
        s->probe.on_errors = NULL;
    }
    td_reported_init(&s->collected, args->metrics, TD_SERVER_METRICS, s->probe.name);
    s->timer = td_timer_new(args->loop, sample, s);
    td_timer_set(s->timer, td_now_us());
    return s;
}

void td_sampler_free(td_sampler *s) {
    if (!s) return;
    while (s->reading) uv_run(&s->args.loop->uv, UV_RUN_ONCE);
    td_timer_free(s->timer);
    td_probe_fini(&s->probe);
    td_reported_fini(&s->collected);
    for (size_t i = 0; i < TD_MACHINE_FIGURES; i++) td_series_release(s->figures[i]);
    for (size_t gpu = 0; gpu < MAX_GPUS; gpu++)
        for (size_t i = 0; i < GPU_FIGURES; i++) td_series_release(s->gpus[gpu][i]);
    td_strings_free(s->command);
    td_strings_free(s->env);
    free(s);
}
