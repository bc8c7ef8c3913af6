#include "cli/startup.h"

#include "base/log.h"
#include "cli/plan.h"
#include "config/snapshot.h"

typedef struct {
    td_registry *registry;
    void (*done)(void *data, td_model *model, const td_error *err);
    void *data;
} starter;

static void start_load(void *data, const td_load_args *model) {
    const starter *s = data;
    td_load_args args = *model;
    args.wait = true;
    args.done = s->done;
    args.data = s->data;
    td_load_start(s->registry, &args);
}

bool td_startup_load(td_registry *r, const td_server_args *args,
                     void (*done)(void *data, td_model *model, const td_error *err), void *data,
                     td_error *err) {
    const td_settings *s = r->host->settings;
    if (td_enabled(s, TD_S_ENABLE_MODEL_API) && *td_text(s, TD_S_ALLOWED_URLS) &&
        td_source_of(s, TD_S_ALLOWED_URLS) == TD_FROM_DEFAULT)
        td_log(TD_WARN,
               "Whoever may register models can run code from any URL, or from any archive "
               "on this machine. Set allowed_urls to the sources that you trust");
    starter all = {r, done, data};
    if (args->only_model) {
        start_load(&all, args->only_model);
    } else if (!td_plan_models(s, args->models, args->model_count, start_load, &all, err)) {
        return false;
    }
    r->keeps_snapshots = td_snapshots_enabled(s);
    if (!r->opening_at_startup) td_registry_save(r, TD_SNAPSHOT_STARTUP);
    return true;
}

void td_startup_check_settings(const td_registry *r) {
    const char *name = NULL, *version = NULL;
    json_t *versions = NULL, *entry = NULL;
    json_object_foreach(r->host->model_settings, name, versions) {
        json_object_foreach(versions, version, entry) {
            td_error err;
            if (!td_registry_find(r, td_str_of(name), td_str_of(version), &err))
                td_log(TD_WARN,
                       "The models setting for %s version %s has no effect until such a model is "
                       "registered",
                       name, version);
        }
    }
}
