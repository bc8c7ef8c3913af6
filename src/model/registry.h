/* Every model of the server, by name and version. Loop thread only. */
#pragma once

#include "model/snapshots.h"
#include "model/turns.h"

typedef struct {
    td_host *host;
    td_link models;   /* those that take requests, sorted by name and version */
    td_buf index;     /* pointers to the same, in the same order */
    td_link entries;  /* those too that are still draining */
    td_link loads;    /* registrations under way */
    td_link failures; /* registrations that left no model behind */
    /* The snapshot's {name: {version: entry}} that could not be restored. The cause may pass, as
     * when a volume is mounted late, so later snapshots keep them until they are unregistered. */
    json_t *skipped;
    /* Kept by the workflows: the models' names that they have claimed, each with whether it is a
     * function; and {name: reason} for those that failed at start-up, which bar readiness. */
    json_t *nodes, *failed_workflows;
    unsigned opening_at_startup;
    unsigned last_rank;
    unsigned on_threads; /* pieces of work that another thread or process holds */
    td_turns turns;
    bool keeps_snapshots; /* set by the owner */
    td_snapshot_kind unsaved;
    td_task save, saved;
    td_timer *save_again; /* after a rest, or a failure */
    uint64_t rests_until_us;
    td_snapshot_writer snapshots;
    json_t *unwanted; /* {path: url} of downloads that the snapshot on disk may still name */
    struct td_reloader *reloader; /* NULL unless `reload` is on */
    bool leaving;                 /* set by the owner: it still serves, but is not ready */
    bool stopping;
    td_task changed; /* set by the owner: posted when start-up or stopping gets further */
} td_registry;

void td_registry_init(td_registry *r, td_host *host);
/* Refuses new work, and gives accepted requests `drain_us` to finish. May be called again. It
 * leaves nodes to their workflows, whose accepted requests may yet need them. */
void td_registry_stop(td_registry *r, uint64_t drain_us);
/* After a stop: no model, worker or unpacked file is left. */
bool td_registry_is_empty(const td_registry *r);
void td_registry_fini(td_registry *r);

/* An empty `version` means the default. The error tells why a model that failed is missing. */
td_model *td_registry_find(const td_registry *r, td_str name, td_str version, td_error *err);
/* Takes `package` and `settings` on success, and copies `origin`. The first version of a name is
 * its default. */
td_model *td_registry_add(td_registry *r, td_package *package, td_settings *settings,
                          const char *url, const td_origin *origin, td_error *err);
/* Such a model lives and dies with its workflow, whoever registered it, so no snapshot keeps it. */
static inline bool td_registry_is_node(const td_registry *r, const char *name) {
    return json_object_get(r->nodes, name) != NULL;
}

/* Whether lists of models leave it out, as a workflow's function. */
static inline bool td_registry_hides(const td_registry *r, const td_model *m) {
    return json_is_true(json_object_get(r->nodes, m->package.name));
}

td_origin *td_registry_origin(const td_model *m);
/* Puts a model that was on standby in the place of that version of its name, which drains. */
bool td_registry_promote(td_registry *r, td_model *m, const char *old_version, td_error *err);
/* These three changes are the ones that snapshots keep. */
void td_registry_scale(td_registry *r, td_model *m, unsigned min_workers, unsigned max_workers,
                       uint64_t drain_us);
void td_registry_set_default(td_registry *r, td_model *m);
/* The model takes no more requests, drains, and is freed; watch it to learn when. */
void td_registry_remove(td_registry *r, td_model *m, uint64_t drain_us);
/* Takes back one count of `opening_at_startup`. */
void td_registry_note_opened(td_registry *r);
/* Has a snapshot written soon, if they are kept. */
void td_registry_save(td_registry *r, td_snapshot_kind kind);
/* A new object whose keys are the base names of the files that a restart would open. */
json_t *td_registry_files(const td_registry *r);

/* As `td_loop_offload`, for work that a stop must wait for. `done` may be NULL. */
void td_registry_offload(td_registry *r, td_callback *work, td_callback *done, void *data);
/* Call these round a helper process, and a stop waits for that too. */
void td_registry_work_began(td_registry *r);
void td_registry_work_ended(td_registry *r);

/* These work off the loop. The first removes what killed servers left unpacked. */
void td_registry_sweep(td_registry *r);
void td_registry_discard(td_registry *r, td_package *package);
/* Removes a download from the store, unless another model has that file or is fetching `url`. */
void td_registry_drop_download(td_registry *r, const char *path, const char *url);

/* Remembered until that name is registered or forgotten; at start-up it bars readiness too. */
void td_registry_note_failure(td_registry *r, const char *name, const td_error *err,
                              bool at_startup);
/* A new array of them: {name, error, traceback, atStartup}. */
json_t *td_registry_failures(const td_registry *r);
void td_registry_forget_failure(td_registry *r, td_str name);
/* Forgets a start-up failure, so that the server can be ready without that model. */
bool td_registry_dismiss_failure(td_registry *r, td_str name, td_str version);
/* An empty `version` means all. False if there was none. */
bool td_registry_forget_skipped(td_registry *r, td_str name, td_str version);

/* TorchServe's /ping: no default version has fewer workers left than its minimum. */
bool td_registry_is_healthy(const td_registry *r);
/* A new array with a sentence for each reason that the server is not ready. */
json_t *td_registry_not_ready(const td_registry *r);
/* Sets the gauges. */
void td_registry_sample(const td_registry *r);
