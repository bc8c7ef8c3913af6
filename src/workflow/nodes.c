/* A workflow's nodes, as models of the registry. */
#include <stdio.h>
#include <stdlib.h>

#include "workflow/internal.h"

typedef struct {
    td_watcher watcher;
    td_workflow *workflow;
} leaver;

td_model *td_workflow_model(const td_workflow *w, unsigned node, td_error *err) {
    return td_registry_find(w->registry, td_str_of(w->nodes[node].model_name), TD_STR(""), err);
}

static bool claim(td_workflow *w, unsigned node, td_error *err) {
    td_registry *r = w->registry;
    char *name = td_format("%s__%s", w->name, w->bundle.spec.graph.names[node]);
    if (td_registry_is_node(r, name) || td_registry_find(r, td_str_of(name), TD_STR(""), err)) {
        td_fail(err, TD_CONFLICT,
                "Workflow %s needs the model name %s, which is taken. Unregister that model, or "
                "give the workflow another name",
                w->name, name);
        free(name);
        return false;
    }
    w->nodes[node] = (td_node){.workflow = w, .model_name = name};
    json_object_set_new_nocheck(r->nodes, name, json_boolean(!w->bundle.spec.nodes[node].url));
    return true;
}

/* What the spec leaves unsaid beats the server's defaults, but not a model's YAML or a flag. */
static void set_number(td_settings *s, td_setting id, unsigned number, bool written) {
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    td_error ignored; /* the spec's ranges lie within the settings' */
    td_settings_set(s, id, td_str_of(text), written ? TD_FROM_API : TD_FROM_ENV, &ignored);
}

static void apply_spec(td_settings *s, const td_node_spec *node) {
    const unsigned *values = node->values;
    const bool *written = node->written;
    unsigned least = TD_MAX(values[TD_NODE_MIN_WORKERS], 1U);
    unsigned most = TD_MAX(values[TD_NODE_MAX_WORKERS], least);
    /* Where workers do not follow the load, TorchServe starts the most. */
    bool at_most = !td_enabled(s, TD_S_AUTOSCALE) && written[TD_NODE_MAX_WORKERS];
    set_number(s, TD_S_WORKERS, at_most ? most : least,
               written[TD_NODE_MIN_WORKERS] || written[TD_NODE_MAX_WORKERS]);
    set_number(s, TD_S_MAX_WORKERS, most, written[TD_NODE_MAX_WORKERS]);
    set_number(s, TD_S_BATCH_SIZE, values[TD_NODE_BATCH_SIZE], written[TD_NODE_BATCH_SIZE]);
    set_number(s, TD_S_MAX_BATCH_DELAY, node->url ? values[TD_NODE_BATCH_DELAY_MS] : 0,
               written[TD_NODE_BATCH_DELAY_MS]);
}

static void on_loaded(void *data, td_model *m, const td_error *err) {
    td_node *node = data;
    td_workflow *w = node->workflow;
    node->load = NULL;
    td_workflow_changed(w);
    if (m) return;
    td_error failure, absent;
    td_fail(&failure, TD_MODEL_FAILED,
            "Workflow %s has failed to register. Failures: [Workflow Node %s failed to register. "
            "Details: %s]",
            w->name, node->model_name, err->message);
    failure.detail = err->detail;
    /* A start-up model whose workers fail stays, and tries again. */
    if (w->at_startup && td_workflow_model(w, (unsigned)(node - w->nodes), &absent)) {
        td_workflow_report_setback(w, &failure);
    } else {
        td_workflow_fail(w, &failure);
    }
}

static void load(td_workflow *w, unsigned place) {
    const td_bundle *b = &w->bundle;
    const char *url = b->spec.nodes[place].url;
    td_node *node = &w->nodes[place];
    char *function = url ? NULL : td_format("%s:%s", b->war.handler, b->spec.graph.names[place]);
    td_settings settings;
    td_settings_copy(&settings, &w->settings);
    apply_spec(&settings, &b->spec.nodes[place]);
    td_load_args args = {.location = url ? url : b->war.dir,
                         .name = node->model_name,
                         .handler = function,
                         .settings = &settings,
                         .sign = w->sign,
                         .at_startup = w->at_startup,
                         .node = url ? TD_MODEL_NODE : TD_FUNCTION_NODE,
                         .wait = true,
                         .done = on_loaded,
                         .data = node};
    node->load = td_load_start(w->registry, &args);
    td_settings_fini(&settings);
    free(function);
}

bool td_nodes_load(td_workflow *w, td_error *err) {
    const td_graph *g = &w->bundle.spec.graph;
    for (unsigned node = 0; node < g->count; node++)
        if (!claim(w, node, err)) return false;
    for (unsigned node = 0; node < g->count; node++) load(w, node);
    return true;
}

bool td_nodes_are_loading(const td_workflow *w) {
    for (const td_node *node = w->nodes; node < w->nodes + TD_MAX_NODES; node++)
        if (node->load) return true;
    return false;
}

static void on_leaver_changed(td_watcher *watcher, td_model *m) {
    if (!m->gone) return;
    leaver *l = TD_CONTAINER(watcher, leaver, watcher);
    l->workflow->leaving--;
    td_workflow_changed(l->workflow);
    free(l);
}

static void remove_model(td_workflow *w, td_model *m, uint64_t drain_us) {
    td_registry *r = w->registry;
    /* The next start wants the same download. */
    if (r->stopping && w->at_startup) td_registry_origin(m)->owns_download = false;
    td_registry_remove(r, m, drain_us);
    leaver *l = td_malloc(sizeof *l);
    *l = (leaver){.watcher.changed = on_leaver_changed, .workflow = w};
    td_model_watch(m, &l->watcher);
    w->leaving++;
}

void td_nodes_remove(td_workflow *w, uint64_t drain_us) {
    /* Giving up one load may let others go ahead, and end. */
    for (td_node *node = w->nodes; node < w->nodes + TD_MAX_NODES; node++) {
        if (node->load) td_load_cancel(node->load);
        node->load = NULL;
    }
    for (td_node *node = w->nodes; node < w->nodes + TD_MAX_NODES && node->model_name; node++) {
        TD_EACH(td_model, m, &w->registry->models, link) {
            if (strcmp(m->package.name, node->model_name) == 0) remove_model(w, m, drain_us);
        }
        /* At once: nobody would remove a model that took the name while these drain. */
        json_object_del(w->registry->nodes, node->model_name);
        free(node->model_name);
        node->model_name = NULL;
    }
}
