/* When the registry's snapshots are taken, and what they hold. */
#include "base/json.h"
#include "model/load.h"
#include "model/registry_private.h"

#define SAVE_AGAIN_US (2 * TD_SECOND)
/* Several times what a model adds to the cost of a snapshot. */
enum { REST_US_PER_MODEL = 250 };

/* A new reference to a snapshot's {name: {version: entry}}. */
static json_t *list_models(const td_registry *r) {
    json_t *models = json_deep_copy(r->skipped);
    td_load_add_unopened(r, models);
    TD_EACH(td_model, m, &r->models, link) {
        json_object_del(json_object_get(models, m->package.name), m->package.version);
    }
    TD_EACH(td_entry, e, &r->entries, link) {
        /* A start-up model only stands in for a default that is absent; a client's choice stays. */
        if (!e->model->removed && !e->origin.on_standby)
            td_snapshot_put(models, e->model->package.name, e->model->package.version,
                            td_snapshot_entry(e->model, &e->origin), !e->origin.rank);
    }
    return models;
}

json_t *td_registry_files(const td_registry *r) {
    json_t *models = list_models(r), *files = json_object(), *versions = NULL, *listed = NULL;
    const char *name = NULL, *version = NULL;
    json_object_foreach(models, name, versions) {
        json_object_foreach(versions, version, listed) {
            json_object_set_new(files, td_json_get_text(listed, "marName"), json_true());
        }
    }
    json_decref(models);
    return files;
}

static void save_now(td_registry *r) {
    json_t *models = list_models(r), *is_function = NULL;
    const char *name = NULL;
    json_object_foreach(r->nodes, name, is_function) json_object_del(models, name);
    td_snapshot_submit(&r->snapshots, models, r->unsaved);
    r->unsaved = TD_SNAPSHOT_NONE;
}

/* A snapshot costs time for every model. So the changes made during one write, and the rest after
 * it, share the next, and a burst of them takes linear time. */
static void save_when_free(void *registry) {
    td_registry *r = registry;
    if (r->unsaved == TD_SNAPSHOT_NONE || r->snapshots.busy) return;
    if (td_now_us() < r->rests_until_us) {
        td_timer_advance(r->save_again, r->rests_until_us);
    } else {
        save_now(r);
    }
}

static void drop_unwanted(td_registry *r) {
    if (r->unsaved != TD_SNAPSHOT_NONE || r->snapshots.busy) return;
    const char *path = NULL;
    json_t *url = NULL;
    json_object_foreach(r->unwanted, path, url) {
        td_registry_drop_download(r, path, json_string_value(url));
    }
    json_object_clear(r->unwanted);
}

static void on_saved(void *registry) {
    td_registry *r = registry;
    uint64_t now_us = td_now_us();
    r->rests_until_us = now_us + td_roster_count(r) * REST_US_PER_MODEL;
    td_timer_set(r->save_again, r->snapshots.failing ? now_us + SAVE_AGAIN_US : TD_NEVER);
    save_when_free(r);
    drop_unwanted(r);
    td_task_post(r->host->loop, &r->changed);
}

static void save_again(void *registry) {
    td_registry *r = registry;
    if (r->snapshots.failing) td_registry_save(r, r->snapshots.current.kind);
    save_when_free(r);
}

void td_registry_save(td_registry *r, td_snapshot_kind kind) {
    if (!r->keeps_snapshots || r->stopping) return;
    r->unsaved = TD_MAX(r->unsaved, kind);
    td_task_post(r->host->loop, &r->save);
}

void td_saving_drop_when_saved(td_registry *r, const char *path, const char *url) {
    json_object_set_new_nocheck(r->unwanted, path, td_json_text(url));
    drop_unwanted(r);
}

void td_saving_init(td_registry *r) {
    r->unwanted = json_object();
    r->save = (td_task){.run = save_when_free, .data = r};
    r->saved = (td_task){.run = on_saved, .data = r};
    r->save_again = td_timer_new(r->host->loop, save_again, r);
    r->snapshots = (td_snapshot_writer){.host = r->host, .written = &r->saved};
}

void td_saving_stop(td_registry *r) {
    if (!r->keeps_snapshots) return;
    td_task_cancel(&r->save);
    r->unsaved = TD_SNAPSHOT_SHUTDOWN;
    save_now(r);
}

void td_saving_fini(td_registry *r) {
    td_task_cancel(&r->save);
    td_task_cancel(&r->saved);
    td_timer_free(r->save_again);
    json_decref(r->unwanted);
}
