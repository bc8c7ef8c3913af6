#include "cli/plan_workflows.h"

#include "base/fs.h"
#include "base/log.h"
#include "workflow/bundle.h"

typedef struct {
    const td_settings *settings;
    td_plan_visitor *visit;
    void *data;
} planner;

static void visit_workflow(void *data, const td_load_args *named) {
    const planner *p = data;
    p->visit(p->data, &(td_load_args){.location = named->location,
                                      .name = named->name,
                                      .settings = p->settings,
                                      .at_startup = true,
                                      .is_workflow = true});
}

static bool visit_store(planner *p, td_error *err) {
    const char *store = td_workflow_store(p->settings);
    td_listing files;
    if (!*store) return td_fail(err, TD_INVALID, "--workflows all needs --workflow-store");
    if (!td_list_dir(store, &files, err)) return false;
    bool found = false;
    for (size_t i = 0; i < files.count; i++) {
        if (!td_is_war(files.names[i])) continue;
        found = true;
        visit_workflow(p, &(td_load_args){.location = files.names[i]});
    }
    if (!found && td_str_is_i(td_str_of(td_text(p->settings, TD_S_LOAD_WORKFLOWS)), "all"))
        td_log(TD_WARN, "The workflow store %s holds no workflows", store);
    td_listing_fini(&files);
    return true;
}

bool td_plan_workflows(const td_settings *s, const char *list, td_plan_visitor *visit, void *data,
                       td_error *err) {
    planner p = {s, visit, data};
    if (td_str_is_i(td_str_of(list), "all")) return visit_store(&p, err);
    /* The entries are spelt as models are, so they are planned as the only models of a start. */
    td_settings only;
    td_settings_init(&only, TD_DOOR_SERVE);
    bool ok = td_settings_set(&only, TD_S_LOAD_MODELS, td_str_of(list), TD_FROM_FLAG, err) &&
              td_plan_models(&only, NULL, 0, visit_workflow, &p, err);
    td_settings_fini(&only);
    return ok;
}
