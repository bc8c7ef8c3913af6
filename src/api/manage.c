/* The routes that change what is being served. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "api/params.h"
#include "base/guess.h"
#include "base/log.h"
#include "model/load.h"

static const char processing[] = "Processing worker updates...";

/* An exchange that waits for a model, or for its registration. */
typedef struct {
    td_watcher watcher;
    td_exchange *exchange;
    td_load *load;
    bool synchronous;
} waiter;

static void stop_waiting(td_exchange *x) {
    waiter *w = x->state;
    td_list_remove(&w->watcher.link);
    if (w->load) td_load_detach(w->load);
}

static waiter *start_waiting(td_exchange *x) {
    waiter *w = td_exchange_state(x, sizeof *w);
    w->exchange = x;
    x->on_left = stop_waiting;
    return w;
}

static void wait_for(td_exchange *x, td_model *m, void (*changed)(td_watcher *, td_model *)) {
    waiter *w = start_waiting(x);
    w->watcher.changed = changed;
    td_model_watch(m, &w->watcher);
}

static bool is_true(const char *text, bool otherwise) {
    return text ? td_str_is_i(td_str_of(text), "true") : otherwise;
}

/* Choosing the interpreter is choosing a program for the server to run, whatever the store and
 * allowed_urls hold. No wildcard matches a slash or a leading dot, so none leads elsewhere. */
static bool check_python(const td_settings *settings, td_error *err) {
    if (td_source_of(settings, TD_S_PYTHON) != TD_FROM_API) return true;
    const char *python = td_text(settings, TD_S_PYTHON);
    bool allowed = false;
    for (td_str globs = td_str_of(td_text(settings, TD_S_ALLOWED_PYTHONS));
         !allowed && globs.len;) {
        char *glob = td_str_dup(td_str_trim(td_str_cut(&globs, ',')));
        allowed = *glob && fnmatch(glob, python, FNM_PATHNAME | FNM_PERIOD) == 0;
        free(glob);
    }
    return allowed ||
           td_fail(err, TD_FORBIDDEN,
                   "A registration may not choose the interpreter '%s'. Add it to allowed_pythons, "
                   "or set python in the model's entry of the models setting",
                   python);
}

/* Any per-model setting, by its YAML name or its key. */
static td_setting find_model_setting(td_str name) {
    td_setting id = td_setting_find(offsetof(td_setting_row, yaml), name);
    if (id == TD_SETTING_COUNT) id = td_setting_find(offsetof(td_setting_row, key), name);
    return id != TD_SETTING_COUNT && td_setting_rows[id].yaml ? id : TD_SETTING_COUNT;
}

static bool apply_param(td_settings *settings, const char *key, td_str value, td_error *err) {
    static const char *const others[] = {"url",         "model_name", "handler", "runtime",
                                         "synchronous", "s3_sse_kms", "replace"};
    for (size_t i = 0; i < TD_COUNT(others); i++)
        if (strcmp(key, others[i]) == 0) return true;
    td_setting id = td_setting_find(offsetof(td_setting_row, param), td_str_of(key));
    /* In TorchServe's own parameters, a number that is not one leaves the default. */
    bool lenient = id != TD_SETTING_COUNT;
    if (!lenient) id = find_model_setting(td_str_of(key));
    if (id == TD_SETTING_COUNT) {
        const char *guess = td_setting_suggest(offsetof(td_setting_row, yaml), td_str_of(key));
        td_log(TD_WARN, "%.100s in a registration is ignored: torchd has no such parameter%s%s%s",
               key, TD_GUESS_ARG(guess));
    } else if (id == TD_S_WORKERS && td_str_is(value, "0")) {
        /* As in TorchServe, it takes the place of the server's number, and yields to the YAML's. */
        return td_settings_set(settings, id, value, td_source_of(settings, id), err);
    } else if (!td_settings_set(settings, id, value, TD_FROM_API, err)) {
        if (!lenient) return td_error_prefix(err, "Parameter %s: ", key);
        td_log(TD_WARN, "%s in a registration is ignored: %s", key, err->message);
    }
    return true;
}

static bool apply_params(td_settings *settings, json_t *params, td_error *err) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(params, key, value) {
        if (!apply_param(settings, key, td_str_of(json_string_value(value)), err)) return false;
    }
    return check_python(settings, err);
}

static void on_registered(void *data, td_model *m, const td_error *err) {
    waiter *w = data;
    if (!m) {
        td_answer_error(w->exchange, err);
        return;
    }
    const td_package *p = &m->package;
    td_log(TD_INFO, "Model %s version %s is registered", p->name, p->version);
    if (m->min_workers && !w->synchronous) {
        td_answer_status(w->exchange, 202, processing);
        return;
    }
    td_answer_status(w->exchange, 200,
                     "Model \"%s\" Version: %s registered with %u initial workers%s", p->name,
                     p->version, m->min_workers,
                     m->min_workers ? "" : ". Use scale workers API to add workers for the model.");
}

static void start_registration(td_exchange *x, const json_t *params, const td_settings *settings) {
    waiter *w = start_waiting(x);
    bool replace = is_true(td_json_get_text(params, "replace"), false);
    w->synchronous = replace || is_true(td_json_get_text(params, "synchronous"), true);
    td_load_args args = {
        .location = td_json_get_text(params, "url"),
        .name = td_json_get_text(params, "model_name"),
        .handler = td_json_get_text(params, "handler"),
        .runtime = td_json_get_text(params, "runtime"),
        .settings = settings,
        .sign = is_true(td_json_get_text(params, "s3_sse_kms"), false),
        .replace = replace,
        .wait = w->synchronous,
        .done = on_registered,
        .data = w,
    };
    w->load = td_load_start(x->api->registry, &args);
}

void td_route_register(td_exchange *x) {
    td_error err;
    json_t *params = td_registration_params(x, &err);
    td_settings settings;
    td_settings_copy(&settings, x->api->settings);
    bool ok = params && (td_json_get_text(params, "url") ||
                         td_fail(&err, TD_INVALID,
                                 "Parameter url is required. Give it in the query, or in a body of "
                                 "type application/json."));
    if (ok && apply_params(&settings, params, &err)) {
        start_registration(x, params, &settings);
    } else {
        td_answer_error(x, &err);
    }
    td_settings_fini(&settings);
    json_decref(params);
}

static void on_scaling(td_watcher *watcher, td_model *m) {
    td_exchange *x = TD_CONTAINER(watcher, waiter, watcher)->exchange;
    td_error err;
    td_scaling scaling = td_model_scaling(m, &err);
    if (scaling == TD_SCALING) return;
    stop_waiting(x);
    if (scaling == TD_SCALING_FAILED) {
        td_answer_error(x, &err);
        return;
    }
    td_answer_status(x, 200, "Workers scaled to %u for model: %s%s%.*s", m->min_workers,
                     m->package.name, x->params.version.len ? ", version: " : "",
                     TD_STR_ARG(x->params.version));
}

/* As in TorchServe they leave the default of one worker, which may be far from what was meant. */
static void warn_of_unused_scale_params(td_exchange *x) {
    for (const td_pair *param = x->query.items; param < x->query.items + x->query.count; param++) {
        int64_t number = 0;
        bool counts = td_str_is(param->name, "min_worker") || td_str_is(param->name, "max_worker");
        if (counts
                ? td_str_to_int(param->value, &number)
                : td_str_is(param->name, "synchronous") || td_str_is(param->name, "model_version"))
            continue;
        td_log(TD_WARN,
               "%.100s in a request to scale is ignored: expected min_worker=N or max_worker=N",
               param->name.ptr);
    }
    if (x->body.len)
        td_log(TD_WARN, "The body of a request to scale is ignored: put min_worker in the query");
}

void td_route_scale(td_exchange *x) {
    warn_of_unused_scale_params(x);
    int64_t least = 1, limit = td_setting_rows[TD_S_WORKERS].max;
    td_str_to_int(td_str_of(td_exchange_param(x, "min_worker")), &least);
    int64_t most = least;
    td_str_to_int(td_str_of(td_exchange_param(x, "max_worker")), &most);
    td_error err;
    if (most < least || least < 0 || least > limit) {
        td_fail(&err, TD_INVALID, "min_worker must be from 0 to %" PRId64 ".", limit);
        if (most < least) td_fail(&err, TD_INVALID, "max_worker cannot be less than min_worker.");
        td_answer_error(x, &err);
        return;
    }
    if (!x->params.version.len)
        x->params.version = td_str_of(td_exchange_param(x, "model_version"));
    td_model *m = td_exchange_model(x);
    if (!m) return;
    td_log(TD_INFO, "Model %s version %s is being scaled to %" PRId64 " workers", m->package.name,
           m->package.version, least);
    td_registry_scale(x->api->registry, m, (unsigned)least, (unsigned)TD_MIN(most, limit),
                      td_model_drain_us(m));
    if (is_true(td_exchange_param(x, "synchronous"), false)) {
        wait_for(x, m, on_scaling);
    } else {
        td_answer_status(x, 202, processing);
    }
}

void td_route_set_default(td_exchange *x) {
    td_error err;
    td_model *m = td_registry_find(x->api->registry, x->params.model, x->params.version, &err);
    if (!m) {
        if (err.code == TD_NO_VERSION) /* TorchServe words it differently here */
            td_fail(&err, TD_NO_VERSION, "Model version %.*s does not exist for model %.*s",
                    TD_STR_ARG(x->params.version), TD_STR_ARG(x->params.model));
        td_answer_error(x, &err);
        return;
    }
    td_registry_set_default(x->api->registry, m);
    td_answer_status(x, 200, "Default version successfully updated for model \"%s\" to \"%s\"",
                     m->package.name, m->package.version);
}

static void answer_unregistered(td_exchange *x) {
    td_log(TD_INFO, "Model %.*s is unregistered", TD_STR_ARG(x->params.model));
    td_answer_status(x, 200, "Model \"%.*s\" unregistered", TD_STR_ARG(x->params.model));
}

static void on_unregistering(td_watcher *watcher, td_model *m) {
    if (m->gone) answer_unregistered(TD_CONTAINER(watcher, waiter, watcher)->exchange);
}

static bool has_other_versions(const td_registry *r, const td_model *m) {
    TD_EACH(td_model, other, &r->models, link) {
        if (other != m && strcmp(other->package.name, m->package.name) == 0) return true;
    }
    return false;
}

void td_route_unregister(td_exchange *x) {
    td_registry *r = x->api->registry;
    td_error err;
    td_model *m = td_registry_find(r, x->params.model, x->params.version, &err);
    if (m && m->is_default && has_other_versions(r, m)) {
        td_fail(&err, TD_DEFAULT_VERSION, "Cannot remove default version for model %s",
                m->package.name);
        td_answer_error(x, &err);
    } else if (m) {
        td_registry_forget_skipped(r, x->params.model, x->params.version);
        td_registry_remove(r, m, td_model_drain_us(m));
        wait_for(x, m, on_unregistering);
    } else if (td_registry_dismiss_failure(r, x->params.model, x->params.version)) {
        answer_unregistered(x);
    } else {
        td_answer_error(x, &err);
    }
}

void td_route_token(td_exchange *x) {
    td_str type = td_str_of(td_exchange_param(x, "type"));
    bool inference = td_str_is(type, "inference");
    td_error err;
    if (!td_port_needs_key(x->port, TD_ROLE_MANAGEMENT)) {
        td_fail(&err, TD_NO_ROUTE, "Requested resource is not found: this port needs no keys.");
    } else if (!inference && !td_str_is(type, "management")) {
        td_fail(&err, TD_INVALID, "Parameter type must be inference or management.");
    } else if (td_keys_renew(x->api->keys, inference ? TD_KEY_INFERENCE : TD_KEY_MANAGEMENT,
                             &err)) {
        td_answer_text(x, 200, "application/json", TD_STR("\n"));
        return;
    }
    td_answer_error(x, &err);
}
