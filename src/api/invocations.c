/* The routes whose path names no model: SageMaker's /invocations, and predict_route. */
#include "api/exchange.h"
#include "api/platforms.h"
#include "api/workflows.h"
#include "workflow/workflows.h"

static const char name_field[] = "model_name";

/* The one name that the start-up models have in all their versions, or with no such model that
 * of the one start-up workflow; else empty. */
static td_str only_startup_name(const td_api *api) {
    td_str name = {0};
    TD_EACH(td_model, m, &api->registry->models, link) {
        if (!m->at_startup) continue;
        if (name.len && !td_str_is(name, m->package.name)) return (td_str){0};
        name = td_str_of(m->package.name);
    }
    if (name.len) return name;
    TD_EACH(td_workflow, w, &api->workflows->list, link) {
        if (!w->at_startup || !td_workflow_takes_requests(w)) continue;
        if (name.len) return (td_str){0};
        name = td_str_of(w->name);
    }
    return name;
}

/* Leaves `name` as it is if the body is no form, or has no such field. */
static bool read_name_field(td_exchange *x, td_str *name, td_error *err) {
    td_str type = td_exchange_body_type(x);
    if (!td_str_is(type, "multipart/form-data") &&
        !td_str_is(type, "application/x-www-form-urlencoded"))
        return true;
    td_input *fields = NULL;
    uint32_t count = 0;
    if (!td_exchange_read_form(x, &fields, &count, err)) return false;
    for (uint32_t i = 0; i < count; i++)
        if (td_str_is(fields[i].name, name_field)) *name = fields[i].value;
    return true;
}

static bool find_name(td_exchange *x, td_str *name, td_error *err) {
    *name = td_str_of(td_exchange_param(x, name_field));
    if (!name->len) *name = only_startup_name(x->api);
    if (!name->len && !read_name_field(x, name, err)) return false;
    return name->len || td_fail(err, TD_INVALID,
                                "Parameter model_name is required. Put it in the query or in a "
                                "form, or start the server with just one model.");
}

static void run_on_model(td_exchange *x, void (*route)(td_exchange *x)) {
    td_error err;
    td_str name;
    if (!find_name(x, &name, &err)) {
        td_answer_error(x, &err);
        return;
    }
    x->params.model = td_arena_copy(x->arena, name);
    (td_exchange_names_workflow(x) ? td_route_workflow_predict : route)(x);
}

void td_route_invocations(td_exchange *x) {
    run_on_model(x, td_route_legacy);
}

void td_route_predict_unnamed(td_exchange *x) {
    run_on_model(x, td_route_predict);
}
