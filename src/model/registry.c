#include "model/registry.h"

#include <stdlib.h>

#include "model/failures.h"
#include "model/load.h"
#include "model/registry_private.h"
#include "model/reload.h"

enum { MAX_NAME_BYTES = 255 };
/* Past a few, loads only fight over the disk; and each starts several workers. */
enum { LEAST_PARALLEL_LOADS = 2, MOST_PARALLEL_LOADS = 8 };

void td_registry_note_opened(td_registry *r) {
    if (--r->opening_at_startup == 0) td_registry_save(r, TD_SNAPSHOT_STARTUP);
    td_task_post(r->host->loop, &r->changed);
}

void td_registry_init(td_registry *r, td_host *host) {
    *r = (td_registry){.host = host,
                       .skipped = json_object(),
                       .nodes = json_object(),
                       .failed_workflows = json_object()};
    td_saving_init(r);
    unsigned at_once = (unsigned)td_number(host->settings, TD_S_PARALLEL_LOADS);
    if (!at_once) at_once = TD_MIN(TD_MAX(host->cpus, LEAST_PARALLEL_LOADS), MOST_PARALLEL_LOADS);
    td_turns_init(&r->turns, host->loop, at_once,
                  td_number(host->settings, TD_S_LOAD_PATIENCE) * TD_SECOND);
    td_list_init(&r->models);
    td_list_init(&r->entries);
    td_list_init(&r->loads);
    td_list_init(&r->failures);
    if (td_enabled(host->settings, TD_S_RELOAD)) r->reloader = td_reloader_new(r);
}

void td_registry_stop(td_registry *r, uint64_t drain_us) {
    if (!r->stopping) td_saving_stop(r);
    r->stopping = true;
    td_load_stop_all(r);
    TD_EACH(td_entry, e, &r->entries, link) {
        if (td_linked(&e->model->link) && td_registry_is_node(r, e->model->package.name)) continue;
        td_roster_remove(r, e->model);
        td_model_remove(e->model, drain_us);
    }
    td_task_post(r->host->loop, &r->changed);
}

void td_registry_work_began(td_registry *r) {
    r->on_threads++;
}

void td_registry_work_ended(td_registry *r) {
    r->on_threads--;
    td_task_post(r->host->loop, &r->changed);
}

typedef struct {
    td_registry *registry;
    td_callback *work, *done;
    void *data;
} offloaded;

static void run_offloaded(void *data) {
    offloaded *o = data;
    o->work(o->data);
}

static void on_offloaded_done(void *data) {
    offloaded *o = data;
    td_registry_work_ended(o->registry);
    if (o->done) o->done(o->data);
    free(o);
}

void td_registry_offload(td_registry *r, td_callback *work, td_callback *done, void *data) {
    offloaded *o = td_malloc(sizeof *o);
    *o = (offloaded){r, work, done, data};
    td_registry_work_began(r);
    td_loop_offload(r->host->loop, run_offloaded, on_offloaded_done, o);
}

bool td_registry_is_empty(const td_registry *r) {
    return td_list_empty(&r->entries) && r->on_threads == 0 && !r->snapshots.busy &&
           !td_linked(&r->saved.link);
}

void td_registry_fini(td_registry *r) {
    /* After a start that failed, before the loop ran. */
    r->stopping = true;
    td_load_stop_all(r);
    td_reloader_free(r->reloader);
    td_task_cancel(&r->changed);
    td_saving_fini(r);
    td_task_cancel(&r->turns.grant);
    td_buf_fini(&r->index);
    td_failures_fini(r);
    json_decref(r->skipped);
    json_decref(r->nodes);
    json_decref(r->failed_workflows);
}

td_model *td_registry_find(const td_registry *r, td_str name, td_str version, td_error *err) {
    size_t first = td_roster_place_of(r, name), place = first;
    for (td_model *m; (m = td_roster_version_at(r, place, name)); place++)
        if (version.len ? td_str_is(version, m->package.version) : m->is_default) return m;
    if (place > first) {
        td_fail(err, TD_NO_VERSION, "Model version: %.*s does not exist for model: %.*s",
                TD_STR_ARG(version), TD_STR_ARG(name));
    } else {
        td_failures_explain(r, name, err);
    }
    return NULL;
}

static void on_model_changed(td_watcher *watcher, td_model *m) {
    if (!m->gone) return;
    td_entry *e = TD_CONTAINER(watcher, td_entry, watcher);
    td_registry_discard(e->registry, &m->package);
    td_list_remove(&e->link);
    free(e->origin.path);
    free(e->origin.handler);
    free(e->origin.runtime);
    free(e);
}

td_origin *td_registry_origin(const td_model *m) {
    return &m->entry->origin;
}

static char *copy_or_null(const char *text) {
    return text ? td_strdup(text) : NULL;
}

static bool check_name(const char *what, const char *name, td_error *err) {
    return (*name && !strchr(name, '/') && strlen(name) <= MAX_NAME_BYTES) ||
           td_fail(err, TD_INVALID_MODEL,
                   "The model %s '%s' cannot stand in a URL: it needs 1 to %d bytes, and no '/'",
                   what, name, MAX_NAME_BYTES);
}

static bool check_free(const td_registry *r, const td_package *p, const td_model *leaving,
                       td_error *err) {
    const td_model *there = td_registry_find(r, td_str_of(p->name), td_str_of(p->version), err);
    return !there || there == leaving ||
           td_fail(err, TD_CONFLICT, "Model version %s is already registered for model %s",
                   p->version, p->name);
}

td_model *td_registry_add(td_registry *r, td_package *package, td_settings *settings,
                          const char *url, const td_origin *origin, td_error *err) {
    if (!check_name("name", package->name, err) || !check_name("version", package->version, err))
        return NULL;
    if (!origin->on_standby && !check_free(r, package, NULL, err)) return NULL;
    td_model *m = td_model_new(r->host, package, settings, url);
    if (!origin->on_standby) {
        td_model *rival = td_registry_find(r, td_str_of(m->package.name), TD_STR(""), err);
        /* A start-up model that was slow to open still comes before those named after it. */
        m->is_default = !rival || (origin->rank && origin->rank < td_registry_origin(rival)->rank);
        if (rival && m->is_default) rival->is_default = false;
        td_roster_add(r, m);
    }

    td_entry *e = m->entry = td_malloc(sizeof *e);
    *e = (td_entry){
        .watcher.changed = on_model_changed, .registry = r, .model = m, .origin = *origin};
    e->origin.path = td_strdup(origin->path);
    e->origin.handler = copy_or_null(origin->handler);
    e->origin.runtime = copy_or_null(origin->runtime);
    td_list_append(&r->entries, &e->link);
    td_model_watch(m, &e->watcher);
    td_reloader_note_model(r->reloader);
    return m;
}

bool td_registry_promote(td_registry *r, td_model *m, const char *old_version, td_error *err) {
    td_model *old = td_registry_find(r, td_str_of(m->package.name), td_str_of(old_version), err);
    if (!old)
        return td_fail(err, TD_WITHDRAWN, "Model \"%s\" was removed while its replacement loaded",
                       m->package.name);
    if (!check_free(r, &m->package, old, err)) return false;
    td_origin *origin = td_registry_origin(m);
    if (!origin->by_api && td_registry_origin(old)->by_api)
        return td_fail(err, TD_WITHDRAWN,
                       "A client registered another \"%s\" while its files loaded",
                       m->package.name);
    origin->on_standby = false;
    origin->rank = td_registry_origin(old)->rank;
    m->at_startup = old->at_startup;
    m->is_default = old->is_default;
    old->is_default = false;
    td_roster_add(r, m);
    if (td_model_state_of(old) != TD_STATE_READY) td_model_hand_over(old, m);
    td_registry_remove(r, old, td_model_drain_us(old));
    return true;
}

void td_registry_scale(td_registry *r, td_model *m, unsigned min_workers, unsigned max_workers,
                       uint64_t drain_us) {
    td_registry_origin(m)->scaled = true;
    td_model_scale(m, min_workers, max_workers, drain_us);
    td_registry_save(r, TD_SNAPSHOT_CHANGE);
}

void td_registry_set_default(td_registry *r, td_model *m) {
    td_registry_origin(m)->rank = 0;
    td_registry_save(r, TD_SNAPSHOT_CHANGE);
    td_str name = td_str_of(m->package.name);
    size_t place = td_roster_place_of(r, name);
    for (td_model *other; (other = td_roster_version_at(r, place, name)); place++)
        other->is_default = other == m;
}

void td_registry_remove(td_registry *r, td_model *m, uint64_t drain_us) {
    td_roster_remove(r, m);
    td_str name = td_str_of(m->package.name);
    td_model *heir = td_roster_version_at(r, td_roster_place_of(r, name), name);
    /* Only a registration that is undone can take the default from versions that stay. */
    if (m->is_default && heir) {
        heir->is_default = true;
        m->is_default = false;
    }
    td_model_remove(m, drain_us);
    const td_origin *origin = td_registry_origin(m);
    td_registry_save(r, TD_SNAPSHOT_CHANGE);
    if (origin->owns_download) td_saving_drop_when_saved(r, origin->path, m->url);
}
