/* A model's own life: made, reviewed after each change, and freed once it has drained. */
#include <stdlib.h>

#include "model/internal.h"

static void forget_failure(td_model *m) {
    free((char *)m->failure.detail);
    m->failure = (td_error){0};
}

bool td_model_note_failure(td_model *m, const td_error *err) {
    bool is_new = strcmp(m->failure.message, err->message) != 0;
    forget_failure(m);
    m->failure = *err;
    if (err->detail) m->failure.detail = td_strdup(err->detail);
    return is_new;
}

static void model_free(td_model *m) {
    td_task_cancel(&m->pump);
    td_task_cancel(&m->review);
    td_timer_free(m->pump_timer);
    td_timer_free(m->drain_timer);
    td_timer_free(m->elastic.timer);
    td_sched_fini(&m->sched);
    td_modes_fini(&m->modes);
    td_meters_fini(&m->meters);
    td_token_meters_fini(&m->token_meters);
    td_settings_fini(&m->settings);
    forget_failure(m);
    json_decref(m->metadata);
    free(m->url);
    free(m->why_python);
    free(m);
}

static void review(void *model) {
    td_model *m = model;
    td_pool_reconcile(m);
    td_template_follow(m);
    td_understudy_follow(m);
    bool all_well = true;
    TD_EACH(td_worker, w, &m->workers, link) all_well &= w->state == TD_WORKER_READY;
    if (all_well) forget_failure(m);

    m->gone = m->removed && td_list_empty(&m->workers) && !m->understudy && !m->templates.ending;
    TD_EACH(td_watcher, watcher, &m->watchers, link) {
        if (m->gone) td_list_remove(&watcher->link);
        watcher->changed(watcher, m);
    }
    if (m->gone) model_free(m);
}

void td_model_changed(td_model *m) {
    td_task_post(m->host->loop, &m->review);
    td_task_post(m->host->loop, &m->pump);
}

static void on_drain_deadline(void *model) {
    td_model_changed(model);
}

td_model *td_model_new(td_host *host, td_package *package, td_settings *settings, const char *url) {
    td_model *m = td_calloc(1, sizeof *m);
    m->host = host;
    m->package = *package;
    m->settings = *settings;
    *package = (td_package){0};
    *settings = (td_settings){0};
    m->url = td_strdup(url);
    m->added_wall_us = td_wall_us();
    td_list_init(&m->workers);
    td_list_init(&m->watchers);
    m->pump = (td_task){.run = td_dispatch_pump, .data = m};
    m->review = (td_task){.run = review, .data = m};
    m->pump_timer = td_timer_new(host->loop, td_dispatch_pump, m);
    m->drain_timer = td_timer_new(host->loop, on_drain_deadline, m);
    m->elastic.timer = td_timer_new(host->loop, td_elastic_tick, m);
    td_meters_init(&m->meters, host->metrics, m->package.name, m->package.version);

    td_modes_init(&m->modes, &m->settings, &m->package);
    td_gpus_choose(&host->gpus, &m->gpus, &m->settings, m->modes.parallel_level, m->package.name,
                   !m->package.native);
    td_sched_init(&m->sched, &m->modes.policy);
    return m;
}

void td_model_remove(td_model *m, uint64_t drain_us) {
    if (m->removed && m->drain_until_us <= td_now_us() + drain_us) return;
    m->removed = true;
    td_model_scale(m, 0, 0, drain_us);
}

void td_model_watch(td_model *m, td_watcher *watcher) {
    td_list_insert_before(m->watchers.next, &watcher->link);
    td_model_changed(m);
}
