/* Python's part in a model whose handler runs natively. It takes over for good if the native
 * runtime cannot load the model. Otherwise it is a second model on the same files, with one worker
 * that runs only while there are requests for it: explanations, and images that only Pillow reads.
 */
#include <stdlib.h>

#include "base/json.h"
#include "model/internal.h"

#define IDLE_US (300 * TD_SECOND)

struct td_understudy {
    td_model *principal, *model;
    td_watcher watcher;
    td_timer *idle;
};

bool td_understudy_adopts(td_model *m) {
    td_package *p = &m->package;
    /* Python has nothing for these sections, and without them the answers would differ. */
    if (m->metadata || !td_str_is(td_str_of(p->native), "torchscript") ||
        json_object_get(p->config, "preprocess") || json_object_get(p->config, "postprocess"))
        return false;
    char *file = td_package_path(p, p->model_file);
    json_t *names = json_pack("{s{so}}", "model", "serializedFile", td_json_text(file));
    if (!p->manifest) p->manifest = json_object();
    json_object_update_recursive(p->manifest, names);
    json_decref(names);
    free(file);
    p->handler = td_strdup(TD_TORCHSCRIPT_HANDLER);
    return true;
}

bool td_understudy_takes_over(td_worker *failed, const td_error *cause) {
    td_model *m = failed->model;
    td_package *p = &m->package;
    /* After one success a failure says nothing about the runtime. */
    if (!p->native || !p->handler || m->metadata) return false;
    td_log(TD_WARN, "%s runs in Python, as the native runtime '%s' cannot load it: %s", p->name,
           p->native, cause->message);
    m->why_python =
        td_format("the native runtime '%s' cannot load it: %s", p->native, cause->message);
    p->why = m->why_python;
    p->native = p->preset = NULL;
    m->templates.unfit = false;
    TD_EACH(td_worker, w, &m->workers, link) td_worker_start_over(w);
    return true;
}

static void on_changed(td_watcher *watcher, td_model *model) {
    if (!model->gone) return;
    td_understudy *u = TD_CONTAINER(watcher, td_understudy, watcher);
    u->principal->understudy = NULL;
    td_model_changed(u->principal);
    td_timer_free(u->idle);
    free(u);
}

static void on_idle(void *understudy) {
    td_understudy *u = understudy;
    if (u->model->sched.outstanding) {
        td_timer_set(u->idle, td_now_us() + IDLE_US);
    } else if (!u->model->removed) {
        td_model_scale(u->model, 0, 0, 0);
    }
}

static td_understudy *understudy_new(td_model *m) {
    td_understudy *u = td_calloc(1, sizeof *u);
    td_package borrowed = m->package; /* the principal outlives it, and owns the files */
    borrowed.native = borrowed.preset = NULL;
    td_settings settings;
    td_settings_copy(&settings, &m->settings);
    td_error ignored; /* a ticket would be refused for as long as the worker loads */
    td_settings_set(&settings, TD_S_JOB_TICKETS, TD_STR("false"), TD_FROM_API, &ignored);
    /* One worker that seldom runs is not worth a template. */
    td_settings_set(&settings, TD_S_FORK_WORKERS, TD_STR("false"), TD_FROM_API, &ignored);
    td_settings_set(&settings, TD_S_SHARE_WEIGHTS, TD_STR("false"), TD_FROM_API, &ignored);
    u->principal = m;
    u->model = td_model_new(m->host, &borrowed, &settings, m->url);
    u->watcher.changed = on_changed;
    u->idle = td_timer_new(m->host->loop, on_idle, u);
    td_model_watch(u->model, &u->watcher);
    return u;
}

bool td_understudy_submit(td_request *request, td_model *m, td_error *err) {
    if (!m->understudy) m->understudy = understudy_new(m);
    td_model *python = m->understudy->model;
    if (python->target_workers == 0) {
        td_log(TD_INFO, "%s starts a Python worker, for a request that needs one", m->package.name);
        td_model_scale(python, 1, 1, 0);
    }
    td_timer_set(m->understudy->idle, td_now_us() + IDLE_US);
    return td_request_submit(request, python, err);
}

void td_understudy_retry(td_model *m) {
    if (m->understudy && m->target_workers && m->understudy->model->target_workers)
        td_model_scale(m->understudy->model, 1, 1, 0);
}

void td_understudy_follow(td_model *m) {
    /* Any request that the principal still holds may yet be passed on. */
    if (!m->understudy || m->target_workers || m->sched.outstanding) return;
    uint64_t drain_us = m->drain_until_us - TD_MIN(td_now_us(), m->drain_until_us);
    if (m->removed) {
        td_model_remove(m->understudy->model, drain_us);
    } else {
        td_model_scale(m->understudy->model, 0, 0, drain_us);
    }
}
