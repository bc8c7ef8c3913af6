/* A worker's environment variables: the server's, less what is hidden, plus what it is told. */
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "model/internal.h"

static const char *const thread_variables[] = {"OMP_NUM_THREADS", "MKL_NUM_THREADS",
                                               "OPENBLAS_NUM_THREADS"};

unsigned td_thread_share(const td_model *m) {
    unsigned chosen = (unsigned)td_number(&m->settings, TD_S_THREADS);
    if (!chosen) chosen = m->modes.rank_threads;
    unsigned processes = TD_MAX(td_elastic_most_workers(m), 1U) * TD_MAX(m->modes.ranks, 1U);
    return chosen ? chosen : TD_MAX(m->host->cpus / processes, 1U);
}

/* Thread counts that the user exported stand, unless a setting was given too. */
static void add_thread_counts(json_t *own, const td_model *m) {
    bool forced = td_enabled(&m->settings, TD_S_THREADS) || m->modes.rank_threads;
    for (size_t i = 0; !forced && i < TD_COUNT(thread_variables); i++)
        if (getenv(thread_variables[i]) &&
            !td_host_hides_variable(m->host, td_str_of(thread_variables[i])))
            return;
    for (size_t i = 0; i < TD_COUNT(thread_variables); i++)
        json_object_set_new(own, thread_variables[i], json_sprintf("%u", td_thread_share(m)));
}

static void add_installed_packages(json_t *own, const td_model *m) {
    if (!m->package.packages_dir) return;
    const char *others = td_str_of(getenv("PYTHONPATH")).ptr;
    if (td_host_hides_variable(m->host, TD_STR("PYTHONPATH"))) others = "";
    char *path = td_format("%s%s%s", m->package.packages_dir, *others ? ":" : "", others);
    json_object_set_new(own, "PYTHONPATH", td_json_text(path));
    free(path);
}

static json_t *own_variables(const td_worker *w) {
    const td_model *m = w->model;
    json_t *own = json_object();
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const td_setting_row *row = &td_setting_rows[id];
        const char *text = td_text(&m->settings, id);
        if (row->type == TD_TYPE_BOOL) text = td_enabled(&m->settings, id) ? "true" : "false";
        if (row->worker_env) json_object_set_new(own, row->worker_env, td_json_text(text));
    }
    /* Python would take bytecode for current if its source changed within the second. */
    if (td_enabled(&m->settings, TD_S_RELOAD))
        json_object_set_new(own, "PYTHONDONTWRITEBYTECODE", json_string("1"));
    add_thread_counts(own, m);
    add_installed_packages(own, m);
    char *devices = td_gpus_visible_to(&m->gpus, w->place);
    if (devices) json_object_set_new(own, "CUDA_VISIBLE_DEVICES", td_json_text(devices));
    free(devices);
    return own;
}

char **td_environment_new(const td_worker *w) {
    json_t *own = own_variables(w), *value = NULL;
    size_t count = 0;
    while (environ[count]) count++;
    char **env = td_calloc(count + json_object_size(own) + 1, sizeof *env), **next = env;
    for (size_t i = 0; i < count; i++) {
        td_str entry = td_str_of(environ[i]), name = td_str_cut(&entry, '=');
        if (!td_host_hides_variable(w->model->host, name) &&
            !json_object_getn(own, name.ptr, name.len))
            *next++ = td_strdup(environ[i]);
    }
    const char *name = NULL;
    json_object_foreach(own, name, value) {
        *next++ = td_format("%s=%s", name, json_string_value(value));
    }
    json_decref(own);
    return env;
}
