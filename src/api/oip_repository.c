/* Triton's model repository, which here is the model store. Triton names a model after its folder,
 * so an entry of the store goes by its file's name, whatever its manifest says. */
#include <stdlib.h>

#include "api/exchange.h"
#include "api/oip.h"
#include "api/store_survey.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/url.h"
#include "model/load.h"

/* The first entry for the model that the path names. If there is none, the exchange is answered. */
static const char *find_entry(td_exchange *x, json_t *store) {
    const char *file = NULL;
    json_t *name = NULL;
    json_object_foreach(store, file, name) {
        if (td_str_is(x->params.model, json_string_value(name))) return file;
    }
    td_error err;
    td_fail(&err, TD_NO_MODEL, "Model not found: %.*s. It is not loaded, and %s",
            TD_STR_ARG(x->params.model),
            *td_text(x->api->settings, TD_S_MODEL_STORE)
                ? "no file or folder in the model store has that name"
                : "the server has no --model-store");
    td_answer_error(x, &err);
    return NULL;
}

static td_model *find_loaded(const td_exchange *x, td_str name) {
    td_error absent;
    return td_registry_find(x->api->registry, name, TD_STR(""), &absent);
}

/* The body, which may be empty, is only skimmed: one that brings files is large. */
static bool check_body(const td_exchange *x, td_error *err) {
    td_str body = td_str_trim(td_str_skip_bom(x->body));
    return !body.len || (body.ptr[0] == '{' && body.ptr[body.len - 1] == '}') ||
           td_fail(err, TD_INVALID, "The body must be empty, or a JSON object");
}

/* No parameter is honoured, so each must be off. */
static bool check_parameters(const td_exchange *x, td_error *err) {
    td_str rest = td_json_skim(x->body, "parameters");
    for (td_pair member; td_json_skim_next(&rest, &member);) {
        if (td_json_skim_is_off(member.value)) continue;
        return td_fail(err, TD_INVALID,
                       "The parameter \"%.*s\" is not supported: a model is loaded as its files in "
                       "the store say, and unloaded alone. POST /models takes settings",
                       (int)TD_MIN(member.name.len, (size_t)100), member.name.ptr);
    }
    return true;
}

/* A workflow's spec, and not the store, says how its models are loaded. */
static bool check_owner(td_exchange *x, td_error *err) {
    const char *name = td_arena_copy(x->arena, x->params.model).ptr;
    return !td_registry_is_node(x->api->registry, name) ||
           td_fail(err, TD_CONFLICT,
                   "Model \"%s\" belongs to a workflow; register or unregister that instead", name);
}

static bool accept_change(td_exchange *x) {
    td_error err;
    if (check_body(x, &err) && check_parameters(x, &err) && check_owner(x, &err)) return true;
    td_answer_error(x, &err);
    return false;
}

static json_t *describe_loaded(const td_model *m, bool *ready) {
    td_error why;
    *ready = td_model_check_ready(m, &why);
    bool loading = td_model_state_of(m) == TD_STATE_LOADING;
    return json_pack("{so so ss so}", "name", td_json_text(m->package.name), "version",
                     td_json_text(m->package.version), "state",
                     *ready    ? "READY"
                     : loading ? "LOADING"
                               : "UNAVAILABLE",
                     "reason", td_json_text(*ready ? "" : why.message));
}

static void answer_index(td_exchange *x, json_t *store) {
    const td_registry *r = x->api->registry;
    json_t *list = json_array(), *name = NULL;
    TD_EACH(td_model, m, &r->models, link) {
        if (td_registry_hides(r, m)) continue;
        bool ready = false;
        json_t *doc = describe_loaded(m, &ready);
        if (ready || store) json_array_append(list, doc);
        json_decref(doc);
        td_str file = td_base_name(td_registry_origin(m)->path);
        if (!td_registry_is_node(r, m->package.name)) json_object_deln(store, file.ptr, file.len);
    }
    json_t *listed = json_object();
    const char *file = NULL;
    json_object_foreach(store, file, name) {
        const char *text = json_string_value(name);
        if (find_loaded(x, td_str_of(text)) || json_object_get(listed, text)) continue;
        json_object_set_new(listed, text, json_true());
        json_array_append_new(list, json_pack("{sO ss ss ss}", "name", name, "version", "", "state",
                                              "UNAVAILABLE", "reason", "unloaded"));
    }
    json_decref(listed);
    td_answer_json(x, 200, list);
}

void td_route_repository_index(td_exchange *x) {
    td_str ready = td_json_skim(x->body, "ready");
    td_error err;
    if (!check_body(x, &err)) {
        td_answer_error(x, &err);
    } else if (td_json_skim_is_off(ready)) {
        td_exchange_read_store(x, answer_index);
    } else if (td_str_is(ready, "true")) {
        answer_index(x, NULL);
    } else {
        td_fail(&err, TD_INVALID, "\"ready\" must be true or false");
        td_answer_error(x, &err);
    }
}

/* It outlives an exchange that is abandoned, since the load goes on. */
typedef struct {
    td_exchange *exchange; /* or NULL */
    td_registry *registry;
    char *old_version; /* or NULL */
} loading;

/* Files that now hold another version were added beside the old one, and not in its place. */
static void retire_old_version(const loading *l, td_model *m) {
    td_error absent;
    td_model *old = td_registry_find(l->registry, td_str_of(m->package.name),
                                     td_str_of(l->old_version), &absent);
    if (!old || old == m) return;
    if (old->is_default) td_registry_set_default(l->registry, m);
    td_registry_remove(l->registry, old, td_model_drain_us(old));
}

static void on_loaded(void *data, td_model *m, const td_error *err) {
    loading *l = data;
    if (m) td_log(TD_INFO, "Model %s version %s is loaded", m->package.name, m->package.version);
    if (m && l->old_version) retire_old_version(l, m);
    if (l->exchange && m) td_answer_json(l->exchange, 200, json_object());
    if (l->exchange && !m) td_answer_error(l->exchange, err);
    free(l->old_version);
    free(l);
}

static void leave_loading(td_exchange *x) {
    ((loading *)x->state)->exchange = NULL;
}

static void set_count(td_settings *settings, td_setting id, unsigned count, td_source source) {
    char *text = td_format("%u", count);
    td_error ignored; /* it is in range */
    td_settings_set(settings, id, td_str_of(text), source, &ignored);
    free(text);
}

/* What a client chose for the model outlasts its files. */
static void keep_settings(td_settings *settings, const td_model *old, const td_origin *origin) {
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++)
        if (td_source_of(&old->settings, id) >= TD_FROM_RESTORED)
            td_settings_revert(settings, id, &old->settings);
    if (!origin->scaled && old->min_workers) return;
    set_count(settings, TD_S_WORKERS, TD_MAX(old->min_workers, 1U), TD_FROM_API);
    set_count(settings, TD_S_MAX_WORKERS, old->max_workers, TD_FROM_API);
}

static void start_loading(td_exchange *x, td_load_args args, const td_model *old) {
    loading *l = x->state = td_malloc(sizeof *l);
    *l = (loading){x, x->api->registry, old ? td_strdup(old->package.version) : NULL};
    x->on_left = leave_loading;

    td_settings settings;
    td_settings_copy(&settings, x->api->settings);
    if (old) keep_settings(&settings, old, td_registry_origin(old));
    /* A registration may start no worker, but Triton's clients infer as soon as this is answered.
     * The model's own setting still wins. */
    if (!old && td_number(&settings, TD_S_WORKERS) == 0)
        set_count(&settings, TD_S_WORKERS, 1, td_source_of(&settings, TD_S_WORKERS));

    args.name = td_arena_copy(x->arena, x->params.model).ptr;
    args.settings = &settings;
    args.replace = args.wait = true;
    args.done = on_loaded;
    args.data = l;
    td_load_start(l->registry, &args);
    td_settings_fini(&settings);
}

static void load_from_store(td_exchange *x, json_t *store) {
    const char *file = find_entry(x, store);
    if (file) start_loading(x, (td_load_args){.location = file}, NULL);
}

void td_route_repository_load(td_exchange *x) {
    if (!accept_change(x)) return;
    const td_model *old = find_loaded(x, x->params.model);
    if (!old) {
        td_exchange_read_store(x, load_from_store);
        return;
    }
    const td_origin *origin = td_registry_origin(old);
    td_load_args args = {
        .location = strstr(old->url, TD_URL_HIDDEN) ? origin->path : old->url,
        .handler = origin->handler,
        .runtime = origin->runtime,
        .sign = origin->sign,
        /* What the operator named may lie outside the store; the client chooses no path. */
        .reloaded_version = origin->by_api ? NULL : old->package.version,
    };
    start_loading(x, args, old);
}

typedef struct {
    td_watcher watcher;
    td_exchange *exchange;
} leaving_version;

typedef struct {
    size_t count, gone;
    leaving_version versions[];
} unloading;

static void on_unloading(td_watcher *watcher, td_model *m) {
    td_exchange *x = TD_CONTAINER(watcher, leaving_version, watcher)->exchange;
    unloading *u = x->state;
    if (!m->gone || ++u->gone < u->count) return;
    td_log(TD_INFO, "Model %.*s is unloaded", TD_STR_ARG(x->params.model));
    td_answer_json(x, 200, json_object());
}

static void leave_unloading(td_exchange *x) {
    unloading *u = x->state;
    for (size_t i = 0; i < u->count; i++) td_list_remove(&u->versions[i].watcher.link);
}

/* As in Triton, unloading twice is no fault. */
static void confirm_unloaded(td_exchange *x, json_t *store) {
    if (find_entry(x, store)) td_answer_json(x, 200, json_object());
}

void td_route_repository_unload(td_exchange *x) {
    if (!accept_change(x)) return;
    td_registry *r = x->api->registry;
    bool had_failed = td_registry_dismiss_failure(r, x->params.model, TD_STR(""));
    size_t count = 0;
    TD_EACH(td_model, m, &r->models, link) count += td_str_is(x->params.model, m->package.name);
    if (count == 0) {
        if (had_failed)
            td_answer_json(x, 200, json_object());
        else
            td_exchange_read_store(x, confirm_unloaded);
        return;
    }
    unloading *u = td_exchange_state(x, sizeof *u + count * sizeof *u->versions);
    x->on_left = leave_unloading;
    TD_EACH(td_model, m, &r->models, link) {
        if (!td_str_is(x->params.model, m->package.name)) continue;
        leaving_version *version = &u->versions[u->count++];
        *version = (leaving_version){.watcher.changed = on_unloading, .exchange = x};
        td_registry_remove(r, m, td_model_drain_us(m));
        td_model_watch(m, &version->watcher);
    }
}
