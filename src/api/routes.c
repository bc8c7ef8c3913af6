#include "api/routes.h"

#include "api/console.h"
#include "api/oip.h"
#include "api/platforms.h"
#include "api/workflows.h"

#define INFERENCE TD_ROLE_INFERENCE
#define MANAGEMENT TD_ROLE_MANAGEMENT
#define METRICS TD_ROLE_METRICS
#define PROBE (TD_ROUTE_OPEN | TD_ROUTE_PROBE)

/* clang-format off */
const td_route td_routes[] = {
#include "api/rows/all.def"
    {0},
};
/* clang-format on */

/* A segment such as {model}:predict. */
static bool match_verb(td_str wanted, td_str segment, td_path_params *params) {
    if (!td_str_eq(td_str_cut(&wanted, ':'), TD_STR("{model}"))) return false;
    params->model = td_str_cut(&segment, ':');
    return params->model.len && td_str_eq(wanted, segment);
}

static bool match_path(td_str pattern, td_str path, td_path_params *params) {
    *params = (td_path_params){0};
    while (pattern.len) {
        td_str wanted = td_str_cut(&pattern, '/');
        if (td_str_eq(wanted, TD_STR("{rest}"))) {
            params->rest = path;
            return true;
        }
        td_str segment = td_str_cut(&path, '/');
        if (segment.len && td_str_eq(wanted, TD_STR("{model}"))) {
            params->model = segment;
        } else if (segment.len && td_str_eq(wanted, TD_STR("{version}"))) {
            params->version = segment;
        } else if (wanted.len && wanted.ptr[0] == '{') {
            if (!match_verb(wanted, segment, params)) return false;
        } else if (!td_str_eq(wanted, segment)) {
            return false;
        }
    }
    return path.len == 0;
}

td_str td_path_trim(const char *path) {
    td_str trimmed = td_str_of(path);
    while (trimmed.len && trimmed.ptr[trimmed.len - 1] == '/') trimmed.len--;
    return trimmed;
}

bool td_route_takes_method(const td_route *route, const char *method) {
    const char *wanted = route->method;
    return !wanted || strcmp(wanted, method) == 0 ||
           (strcmp(wanted, "GET") == 0 && strcmp(method, "HEAD") == 0);
}

const td_route *td_route_find(unsigned roles, const char *method, const char *path,
                              td_path_params *params, td_error *err) {
    td_str trimmed = td_path_trim(path);
    bool path_exists = false;
    for (const td_route *route = td_routes; route->path; route++) {
        if (!(roles & 1U << td_route_port(route)) ||
            !match_path(td_str_of(route->path), trimmed, params))
            continue;
        if (td_route_takes_method(route, method)) return route;
        path_exists = true;
    }
    if (path_exists) {
        td_fail(err, TD_NOT_ALLOWED,
                "Requested method is not allowed, please refer to API document.");
    } else {
        td_fail(err, TD_NO_ROUTE, "Requested resource is not found, please refer to API document.");
    }
    return NULL;
}
