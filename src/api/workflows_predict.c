/* From an exchange to a workflow's run, and back. */
#include "api/predict.h"
#include "api/workflows.h"
#include "workflow/run.h"

static bool is_legacy(const td_exchange *x) {
    return td_enabled(x->api->settings, TD_S_LEGACY_WORKFLOW_ANSWERS);
}

static bool read_request(void *x, const td_model *start, td_request *request, td_error *err) {
    return td_predict_read(x, start, (td_predict_style){.bare = true}, request, err);
}

static bool hold(void *data, size_t bytes, td_error *err) {
    td_budget *budget = &((td_exchange *)data)->api->budget;
    if (!td_budget_has_room(budget, bytes, err)) return false;
    budget->used_bytes += bytes;
    return true;
}

static void release(void *data, size_t bytes) {
    ((td_exchange *)data)->api->budget.used_bytes -= bytes;
}

static void on_answer(void *data, td_str content_type, td_str body) {
    td_exchange *x = data;
    if (is_legacy(x)) content_type = TD_STR("application/json");
    if (content_type.len) {
        td_answer_text(x, 200, td_arena_copy(x->arena, content_type).ptr, body);
    } else {
        td_answer_reply(x, &(td_reply){200, TD_STR(""), body, true});
    }
}

static void on_failure(void *data, const td_error *err, bool at_node) {
    td_error shown = *err;
    if (at_node && is_legacy(data)) shown.code = TD_INTERNAL;
    td_answer_error(data, &shown);
}

static const td_run_client client = {read_request, hold, release, on_answer, on_failure};

static void on_left(td_exchange *x) {
    td_run_cancel(x->state);
}

void td_route_workflow_predict(td_exchange *x) {
    td_workflow *w = td_exchange_workflow(x);
    if (!w) return;
    td_error err;
    x->state = td_run_start(w, &client, x, &err);
    if (x->state) {
        x->on_left = on_left;
    } else {
        td_answer_error(x, &err);
    }
}
