#include "cli/startup.h"

#include <stdlib.h>

#include "base/log.h"
#include "cli/plan_workflows.h"
#include "config/snapshot.h"

typedef struct {
    td_workflows *workflows;
    const td_startup_listener *listener;
} starter;

typedef struct {
    td_workflow_waiter waiter;
    td_startup_listener listener;
} awaited;

static void on_workflow(td_workflow_waiter *waiter, const td_workflow *w, const td_error *err) {
    awaited *a = TD_CONTAINER(waiter, awaited, waiter);
    a->listener.workflow(a->listener.data, w, err);
    free(a);
}

static void start_workflow(const starter *s, const td_load_args *named) {
    if (td_enabled(named->settings, TD_S_RELOAD))
        td_log(TD_WARN, "--reload is ignored for a workflow and its nodes: it watches only models");
    awaited *a = td_malloc(sizeof *a);
    *a = (awaited){.waiter.done = on_workflow, .listener = *s->listener};
    td_workflow_args args = {.location = named->location,
                             .name = named->name,
                             .settings = named->settings,
                             .at_startup = true};
    td_workflows_register(s->workflows, &args, &a->waiter);
}

static void start_load(void *data, const td_load_args *model) {
    const starter *s = data;
    if (td_names_workflow(model)) {
        start_workflow(s, model);
        return;
    }
    td_load_args args = *model;
    args.wait = true;
    args.done = s->listener->model;
    args.data = s->listener->data;
    td_load_start(s->workflows->registry, &args);
}

bool td_startup_load(td_workflows *workflows, const td_server_args *args,
                     const td_startup_listener *listener, td_error *err) {
    td_registry *r = workflows->registry;
    const td_settings *s = r->host->settings;
    if (td_enabled(s, TD_S_ENABLE_MODEL_API) && *td_text(s, TD_S_ALLOWED_URLS) &&
        td_source_of(s, TD_S_ALLOWED_URLS) == TD_FROM_DEFAULT)
        td_log(TD_WARN,
               "Whoever may register models can run code from any URL, or from any archive "
               "on this machine. Set allowed_urls to the sources that you trust");
    starter all = {workflows, listener};
    if (args->only_model) {
        start_load(&all, args->only_model);
    } else if (!td_plan_models(s, args->models, args->model_count, start_load, &all, err) ||
               !td_plan_workflows(s, td_text(s, TD_S_LOAD_WORKFLOWS), start_load, &all, err)) {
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
