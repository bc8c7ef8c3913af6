/* The routes that manage workflows. */
#include "api/workflows.h"

#include "api/describe.h"
#include "api/params.h"
#include "base/log.h"
#include "workflow/workflows.h"

/* TorchServe's names for a workflow's errors, where they are not those for a model's. */
static const struct {
    unsigned status;
    const char *type;
} errors[TD_CODE_COUNT] = {
    [TD_INVALID] = {400, "InvalidDAGException"},
    [TD_NO_MODEL] = {404, "WorkflowNotFoundException"},
    [TD_INVALID_MODEL] = {500, "InvalidWorkflowException"},
    [TD_MODEL_FAILED] = {500, "WorkflowException"},
};

static void answer_error(td_exchange *x, const td_error *err) {
    unsigned status = errors[err->code].status;
    if (!status) {
        td_answer_error(x, err);
        return;
    }
    td_answer_json(x, status,
                   json_pack("{si ss so so*}", "code", (int)status, "type", errors[err->code].type,
                             "message", td_json_text(err->message), "traceback",
                             err->detail ? td_json_text(err->detail) : NULL));
}

bool td_exchange_names_workflow(const td_exchange *x) {
    td_error absent;
    return !x->params.version.len &&
           !td_registry_find(x->api->registry, x->params.model, TD_STR(""), &absent) &&
           td_workflows_find(x->api->workflows, x->params.model, &absent);
}

td_workflow *td_exchange_workflow(td_exchange *x) {
    td_error err;
    td_workflow *w = td_workflows_find(x->api->workflows, x->params.model, &err);
    if (!w) answer_error(x, &err);
    return w;
}

typedef struct {
    td_workflow_waiter waiter;
    td_exchange *exchange;
} call;

static void stop_waiting(td_exchange *x) {
    td_list_remove(&((call *)x->state)->waiter.link);
}

static td_workflow_waiter *start_waiting(td_exchange *x, td_workflow_done *done) {
    call *c = td_exchange_state(x, sizeof *c);
    *c = (call){.waiter.done = done, .exchange = x};
    x->on_left = stop_waiting;
    return &c->waiter;
}

static void on_registered(td_workflow_waiter *waiter, const td_workflow *w, const td_error *err) {
    td_exchange *x = TD_CONTAINER(waiter, call, waiter)->exchange;
    if (err) {
        answer_error(x, err);
        return;
    }
    td_log(TD_INFO, "Workflow %s is registered", w->name);
    td_answer_status(x, 200, "Workflow %s has been registered and scaled successfully.", w->name);
}

/* As in a model's registration, a number that is not one leaves the default. */
static void apply_params(td_settings *settings, json_t *params) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(params, key, value) {
        if (strcmp(key, "url") == 0 || strcmp(key, "workflow_name") == 0 ||
            strcmp(key, "s3_sse_kms") == 0)
            continue;
        td_setting id = td_setting_find(offsetof(td_setting_row, param), td_str_of(key));
        td_error err;
        if (id != TD_S_RESPONSE_TIMEOUT && id != TD_S_STARTUP_TIMEOUT) {
            td_fail(&err, TD_INVALID, "there is no such parameter; nodes are set up in the spec");
        } else if (td_settings_set(settings, id, td_str_of(json_string_value(value)), TD_FROM_API,
                                   &err)) {
            continue;
        }
        td_log(TD_WARN, "%.100s in a workflow's registration is ignored: %s", key, err.message);
    }
}

static bool check_params(const json_t *params, td_error *err) {
    const char *name = td_json_get_text(params, "workflow_name");
    if (!td_json_get_text(params, "url"))
        return td_fail(err, TD_INVALID,
                       "Parameter url is required. Give it in the query, or in a body of type "
                       "application/json.");
    if (!name || !*name || td_spec_check_name("workflow", td_str_of(name), err)) return true;
    err->code = TD_INVALID;
    return false;
}

void td_route_workflow_register(td_exchange *x) {
    td_error err;
    json_t *params = td_registration_params(x, &err);
    if (params && check_params(params, &err)) {
        td_settings settings;
        td_settings_copy(&settings, x->api->settings);
        apply_params(&settings, params);
        td_workflow_args args = {
            .location = td_json_get_text(params, "url"),
            .name = td_json_get_text(params, "workflow_name"),
            .settings = &settings,
            .sign = td_str_is_i(td_str_of(td_json_get_text(params, "s3_sse_kms")), "true"),
        };
        td_workflows_register(x->api->workflows, &args, start_waiting(x, on_registered));
        td_settings_fini(&settings);
    } else {
        td_answer_error(x, &err);
    }
    json_decref(params);
}

static void answer_unregistered(td_exchange *x) {
    td_log(TD_INFO, "Workflow %.*s is unregistered", TD_STR_ARG(x->params.model));
    td_answer_status(x, 200, "Workflow \"%.*s\" unregistered", TD_STR_ARG(x->params.model));
}

static void on_unregistered(td_workflow_waiter *waiter, const td_workflow *w, const td_error *err) {
    (void)w;
    (void)err;
    answer_unregistered(TD_CONTAINER(waiter, call, waiter)->exchange);
}

void td_route_workflow_unregister(td_exchange *x) {
    td_error err;
    td_workflow *w = td_workflows_find(x->api->workflows, x->params.model, &err);
    if (w) {
        td_workflow_unregister(w, start_waiting(x, on_unregistered));
    } else if (td_workflows_dismiss_failure(x->api->workflows, x->params.model)) {
        answer_unregistered(x);
    } else {
        answer_error(x, &err);
    }
}

static json_t *summarize(const td_workflow *w) {
    return json_pack("{so so}", "workflowName", td_json_text(w->name), "workflowUrl",
                     td_json_text(w->url));
}

void td_route_workflow_list(td_exchange *x) {
    json_t *workflows = json_array();
    TD_EACH(td_workflow, w, &x->api->workflows->list, link) {
        if (td_workflow_takes_requests(w)) json_array_append_new(workflows, summarize(w));
    }
    td_answer_page(x, "workflows", workflows);
}

static json_t *describe_node(const td_workflow *w, unsigned place) {
    const td_spec *spec = &w->bundle.spec;
    const td_node_spec *node = &spec->nodes[place];
    json_t *next = json_array();
    for (td_node_set rest = spec->graph.children[place]; rest;)
        json_array_append_new(next, td_json_text(spec->graph.names[td_node_pop(&rest)]));
    td_error err;
    const td_model *m = td_workflow_model(w, place, &err);
    const char *absent = w->nodes[place].load ? "LOADING" : "MISSING";
    return json_pack("{so so sb so si si ss so*}", "name", td_json_text(spec->graph.names[place]),
                     "modelName", td_json_text(w->nodes[place].model_name), "function", !node->url,
                     "next", next, "retryAttempts", (int)node->values[TD_NODE_RETRIES], "timeoutMs",
                     (int)node->values[TD_NODE_TIMEOUT_MS], "state",
                     m ? td_model_state_name(td_model_state_of(m)) : absent, "error",
                     m && m->failure.code != TD_OK ? td_json_text(m->failure.message) : NULL);
}

void td_route_workflow_describe(td_exchange *x) {
    const td_workflow *w = td_exchange_workflow(x);
    if (!w) return;
    const td_spec *spec = &w->bundle.spec;
    const unsigned *defaults = spec->defaults.values;
    json_t *doc = summarize(w), *nodes = json_array();
    for (unsigned place = 0; place < spec->graph.count; place++)
        json_array_append_new(nodes, describe_node(w, place));
    json_object_update_new(
        doc, json_pack("{si si si si so so}", "minWorkers", (int)defaults[TD_NODE_MIN_WORKERS],
                       "maxWorkers", (int)defaults[TD_NODE_MAX_WORKERS], "batchSize",
                       (int)defaults[TD_NODE_BATCH_SIZE], "maxBatchDelay",
                       (int)defaults[TD_NODE_BATCH_DELAY_MS], "workflowDag",
                       td_json_str(td_buf_str(&spec->dag_text)), "nodes", nodes));
    td_answer_json(x, 200, json_pack("[o]", doc));
}
