/* The route table as an OpenAPI document. */
#include <ctype.h>
#include <stdlib.h>

#include "api/console.h"
#include "api/platforms.h"
#include "api/workflows.h"

static json_t *describe_operation(const td_route *route, const char *path) {
    static const char *const names[] = {"model", "version"};
    json_t *parameters = json_array();
    for (size_t i = 0; i < TD_COUNT(names); i++) {
        char *placeholder = td_format("{%s}", names[i]);
        if (strstr(path, placeholder))
            json_array_append_new(parameters,
                                  json_pack("{ss ss sb s{ss}}", "name", names[i], "in", "path",
                                            "required", true, "schema", "type", "string"));
        free(placeholder);
    }
    return json_pack("{ss so s{s{ss} s{ss}}}", "summary", route->summary, "parameters", parameters,
                     "responses", "200", "description", "Success", "default", "description",
                     "An error, with its cause");
}

static void add_route(json_t *paths, const td_route *route, td_str spelled) {
    /* OpenAPI has no optional segments. */
    if (td_str_ends_i(spelled, "/{rest}")) spelled.len -= strlen("/{rest}");
    char *path = td_str_dup(spelled);
    const char *usual = route->flags & TD_ROUTE_OPEN ? "GET" : "POST";
    char *method = td_strdup(route->method ? route->method : usual);
    for (char *c = method; *c; c++) *c = (char)tolower((unsigned char)*c);
    if (!json_object_get(paths, path)) json_object_set_new(paths, path, json_object());
    json_object_set_new(json_object_get(paths, path), method, describe_operation(route, path));
    free(method);
    free(path);
}

/* Takes `title` and `paths`. */
static void answer_document(td_exchange *x, json_t *title, const char *version, json_t *paths) {
    td_answer_json(x, 200,
                   json_pack("{ss s{so so} so}", "openapi", "3.0.1", "info", "title", title,
                             "version", td_json_text(version), "paths", paths));
}

void td_route_openapi(td_exchange *x) {
    json_t *paths = json_object();
    for (size_t i = 0; i < TD_CHOSEN_ROUTE_COUNT; i++) {
        const td_route *route = &td_chosen_routes[i].route;
        td_str path = td_str_of(td_text(x->api->settings, td_chosen_routes[i].path));
        if (path.len && x->port->roles & 1U << route->role) add_route(paths, route, path);
    }
    for (const td_route *route = td_routes; route->path; route++)
        if (x->port->roles & 1U << td_route_port(route) && !td_console_lacks(x->api, route))
            add_route(paths, route, td_str_of(route->path));
    answer_document(x, json_string("torchd"), TORCHD_VERSION, paths);
}

void td_route_model_openapi(td_exchange *x) {
    static const char placeholder[] = "{model}";
    const td_model *m = td_exchange_model(x);
    if (!m) return;
    json_t *paths = json_object();
    for (const td_route *route = td_routes; route->path; route++) {
        const char *at = strstr(route->path, placeholder);
        if (td_route_port(route) != TD_ROLE_INFERENCE || !at ||
            route->run == td_route_workflow_predict)
            continue;
        char *path = td_format("%.*s%s%s", (int)(at - route->path), route->path, m->package.name,
                               at + strlen(placeholder));
        add_route(paths, route, td_str_of(path));
        free(path);
    }
    answer_document(x, td_json_text(m->package.name), m->package.version, paths);
}
