/* A load up to the end of its first turn. */
#include "model/load.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/fingerprint.h"
#include "archive/store.h"
#include "base/json.h"
#include "base/log.h"
#include "base/url.h"
#include "model/load_private.h"
#include "model/supply.h"

/* A thread or a process that was given up on may still hold the load. */
void td_load_free_if_unused(td_load *load) {
    if (!load->finished || load->on_thread || load->helper) return;
    td_registry *r = load->registry;
    if (load->package.dir) td_registry_discard(r, &load->package);
    if (load->downloaded_anew && !r->stopping)
        td_registry_drop_download(r, load->preparation.download, load->url);
    json_decref(load->args.restored.entry);
    td_settings_fini(&load->settings);
    td_arena_fini(&load->strings);
    free(load->path);
    free(load);
}

void td_load_report(td_load *load, td_model *model, const td_error *err) {
    if (load->args.done) load->args.done(load->args.data, model, err);
    load->args.done = NULL;
}

void td_load_finish(td_load *load, td_model *model, const td_error *err) {
    td_list_remove(&load->watcher.link);
    td_turn_end(&load->turn);
    td_helper_kill(load->helper);
    td_load_report(load, model, err);
    load->model = NULL;
    load->finished = true;
    td_load_free_if_unused(load);
}

static void copy_entry(const td_restored *restored, json_t *models) {
    json_t *entry = json_deep_copy(restored->entry);
    const char *file = td_json_get_text(entry, "marName"); /* a hand-written one may be a URL */
    char *shown = file ? td_hide_url_secrets(file) : NULL;
    if (shown) json_object_set_new(entry, "marName", td_json_text(shown));
    free(shown);
    td_snapshot_put(models, restored->name, restored->version, entry, false);
}

/* A model that only an earlier run asked for is reported, and this run goes on without it. */
void td_load_note_failure(td_load *load, const char *name, const td_error *err) {
    const td_load_args *args = &load->args;
    td_registry *r = load->registry;
    if (args->restored.dispensable) load->args.done = NULL;
    if (r->stopping || args->node) return;
    td_log(args->at_startup ? TD_ERROR : TD_WARN, "Failed to load model: %s: %s", load->url,
           err->message);
    if (err->code == TD_CONFLICT) return; /* the name is served */
    if (args->restored.entry) copy_entry(&args->restored, r->skipped);
    if (args->restored.dispensable)
        td_log(TD_WARN,
               "%s version %s is skipped. Each start tries it again, until it is unregistered or "
               "--models changes",
               args->restored.name, args->restored.version);
    /* A caller's wrong url says nothing of any model. */
    if (args->at_startup || load->model)
        td_registry_note_failure(r, name, err, args->at_startup && !args->restored.dispensable);
}

static void leave_queue(td_load *load) {
    td_registry *r = load->registry;
    td_list_remove(&load->link);
    td_timer_free(load->deadline);
    if (load->args.at_startup) td_registry_note_opened(r);
    td_task_post(r->host->loop, &r->changed);
}

static void give_up(td_load *load, const td_error *err) {
    atomic_store(&load->cancelled, true);
    leave_queue(load);
    const char *known = load->args.name ? load->args.name : load->args.restored.name;
    char *name = known ? td_strdup(known) : td_name_from_path(load->url);
    td_load_note_failure(load, name, err);
    free(name);
    td_load_finish(load, NULL, err);
}

static td_origin origin_of(const td_load *load) {
    const td_load_args *args = &load->args;
    /* The hub's files lie in its cache: one of that name in the store is another model. */
    bool from_hub = td_is_hub_url(load->url);
    return (td_origin){
        .path = load->path,
        .handler = (char *)args->handler,
        .runtime = (char *)args->runtime,
        .rank = load->rank,
        .by_api = !td_load_is_trusted(args),
        .sign = args->sign,
        .scaled = args->restored.scaled || !args->at_startup,
        .owns_download = td_is_url(load->url) && !from_hub && !load->preparation.temporary,
        .downloaded_anew = load->downloaded_anew,
        .fingerprint = load->fingerprint,
    };
}

static void set_workers(const td_load *load, td_model *m, const td_model *old) {
    const td_restored *restored = &load->args.restored;
    const td_host *host = m->host;
    unsigned least = (unsigned)td_number(&m->settings, TD_S_WORKERS);
    unsigned most = (unsigned)td_number(&m->settings, TD_S_MAX_WORKERS);
    if (restored->scaled) {
        least = restored->min_workers;
        most = restored->max_workers;
    } else if (old && td_source_of(&m->settings, TD_S_WORKERS) != TD_FROM_API) {
        /* The load that it meets is the old one's. Only a reload takes its limits from the files.
         */
        bool keeps = td_registry_origin(m)->scaled;
        if (keeps || least == 0) least = old->min_workers;
        if (keeps && td_source_of(&m->settings, TD_S_MAX_WORKERS) != TD_FROM_API)
            most = old->max_workers;
    } else if (least == 0 && load->args.at_startup) {
        least = m->gpus.on_gpu ? host->gpus.count : host->cpus;
    }
    if (old && most > least) m->target_workers = old->target_workers;
    td_model_scale(m, least, TD_MAX(least, most), 0);
}

static const char *keep(td_load *load, const char *text) {
    return text && *text ? td_arena_copy(&load->strings, td_str_of(text)).ptr : NULL;
}

static const td_model *find_replaced(td_load *load) {
    if (!load->opened || !load->args.replace) return NULL;
    const char *reloaded = load->args.reloaded_version;
    const char *version = reloaded ? reloaded : load->package.version;
    td_error absent;
    const td_model *old = td_registry_find(load->registry, td_str_of(load->package.name),
                                           td_str_of(version), &absent);
    /* A reload must not bring back a model that was unregistered meanwhile. */
    if (old || reloaded) load->old_version = keep(load, version);
    if (old) {
        load->old_min_workers = old->min_workers;
        load->old_max_workers = old->max_workers;
    }
    return old;
}

/* A start script names the same model at each start, though a client has replaced it since. */
static bool yields_to_replacement(const td_load *load) {
    const td_package *p = &load->package;
    td_error absent;
    td_model *there =
        td_registry_find(load->registry, td_str_of(p->name), td_str_of(p->version), &absent);
    if (!load->args.at_startup || load->args.restored.entry || load->args.node || !there ||
        !td_registry_origin(there)->by_api || there->at_startup)
        return false;
    td_log(TD_INFO, "%s is not loaded: a client has put %s in its place, as %s version %s",
           load->url, there->url, p->name, p->version);
    there->at_startup = true;
    return true;
}

static void add_model(td_load *load) {
    td_registry *r = load->registry;
    const td_model *old = find_replaced(load);
    td_origin origin = origin_of(load);
    origin.on_standby = load->old_version;
    if (old && load->args.reloaded_version) origin.scaled = td_registry_origin(old)->scaled;
    td_model *m = load->opened ? td_registry_add(r, &load->package, &load->settings, load->url,
                                                 &origin, &load->err)
                               : NULL;
    if (!m && load->opened && load->err.code == TD_CONFLICT && yields_to_replacement(load)) {
        leave_queue(load);
        load->args.done = NULL;
        td_load_finish(load, NULL, &load->err);
        return;
    }
    if (!m) {
        give_up(load, &load->err);
        return;
    }
    load->model = m;
    load->downloaded_anew = false; /* the registry's to remove now */
    m->at_startup = load->args.at_startup && !load->args.restored.only_there && !load->args.node;
    m->held = true;
    set_workers(load, m, old);
    leave_queue(load);
    if (!load->args.at_startup && !load->args.node) td_registry_save(r, TD_SNAPSHOT_CHANGE);
    td_load_bring_up(load);
}

/* Until a start-up model is open, it may turn out to be an earlier version of any later one. */
static void add_opened_models(td_registry *r) {
    bool earlier_is_opening = false;
    TD_EACH(td_load, load, &r->loads, link) {
        bool in_order = load->args.at_startup;
        if (load->on_thread || !load->prepared) {
            earlier_is_opening |= in_order && !load->overdue;
        } else if (!in_order || !earlier_is_opening) {
            add_model(load);
        }
    }
}

static void on_overdue(void *data) {
    td_load *load = data;
    load->overdue = true;
    td_log(TD_INFO, "%s is still loading after load_patience; other models go ahead", load->url);
    add_opened_models(load->registry);
}

static bool has_requests(const void *data) {
    const td_load *load = data;
    return load->model && load->model->sched.queued;
}

static void fail_to_open(td_load *load, const td_error *err) {
    td_registry *r = load->registry;
    give_up(load, err);
    add_opened_models(r);
}

static void open_files(void *data) {
    td_load *load = data;
    /* Before anything is read, so that an edit made meanwhile counts as a change. */
    if (load->registry->reloader && !load->preparation.download) {
        char *path = td_store_find(td_text(&load->settings, TD_S_MODEL_STORE), load->args.location,
                                   td_load_is_trusted(&load->args), &load->err);
        if (path) load->fingerprint = td_fingerprint(path);
        free(path);
    }
    load->opened =
        td_prepare(&load->preparation, &load->package, &load->settings, &load->path, &load->err);
    load->prepared = true;
}

static void on_opened(void *data) {
    td_load *load = data;
    td_registry *r = load->registry;
    load->on_thread = false;
    td_turn_end(&load->turn);
    if (!load->finished) td_timer_set(load->deadline, TD_NEVER);
    td_load_free_if_unused(load);
    add_opened_models(r);
}

static void on_deadline(void *data) {
    td_load *load = data;
    td_error err;
    td_fail(&err, TD_INTERNAL, "Opening %s took longer than unpack_timeout, %" PRIu64 " s",
            load->url, td_number(&load->settings, TD_S_UNPACK_TIMEOUT));
    fail_to_open(load, &err);
}

static void start_opening(td_load *load) {
    td_registry *r = load->registry;
    if (!load->finished)
        td_timer_set(load->deadline,
                     td_now_us() + td_number(&load->settings, TD_S_UNPACK_TIMEOUT) * TD_SECOND);
    load->on_thread = true;
    td_registry_offload(r, open_files, on_opened, load);
}

static void on_downloaded(void *data, const td_helper_result *result) {
    td_load *load = data;
    load->helper = NULL;
    td_registry_work_ended(load->registry);
    td_error err;
    if (td_download_check(result, load->url, &load->settings, &err)) {
        td_prepare_args *p = &load->preparation;
        p->download = keep(load, td_json_get_text(result->answer, "path"));
        p->download_name = keep(load, td_json_get_text(result->answer, "name"));
        p->temporary = json_is_true(json_object_get(result->answer, "temporary"));
        load->downloaded_anew =
            !p->temporary && json_is_true(json_object_get(result->answer, "fresh"));
        start_opening(load); /* even if it was given up: that removes a scratch folder */
    } else if (load->finished) {
        td_load_free_if_unused(load);
    } else if (load->args.restored.copy) {
        td_log(TD_WARN, "%s. The store's %s stands in", err.message, load->args.restored.copy);
        load->args.location = load->args.restored.copy;
        start_opening(load);
    } else {
        fail_to_open(load, &err);
    }
}

static void download_and_open(void *data) {
    td_load *load = data;
    td_registry *r = load->registry;
    const char *location = load->args.location;
    td_error err;
    if (!td_is_url(location)) {
        start_opening(load);
        return;
    }
    if (load->args.restored.entry && strstr(location, TD_URL_HIDDEN)) {
        td_fail(&err, TD_NO_MODEL,
                "The store has no copy of it, and snapshots do not keep a URL's password or "
                "query; register it again");
    } else {
        td_log(TD_INFO, "Downloading %s", load->url);
        load->helper = td_download_start(r, &load->args, on_downloaded, load, &err);
    }
    if (load->helper) {
        td_registry_work_began(r);
    } else {
        fail_to_open(load, &err);
    }
}

static void copy_args(td_load *load, const td_load_args *args) {
    td_load_args *own = &load->args;
    *own = *args;
    own->location = td_arena_copy(&load->strings, td_str_of(args->location)).ptr;
    own->name = keep(load, args->name);
    own->handler = keep(load, args->handler);
    own->runtime = keep(load, args->runtime);
    own->reloaded_version = keep(load, args->reloaded_version);
    own->restored.name = keep(load, args->restored.name);
    own->restored.version = keep(load, args->restored.version);
    own->restored.url = keep(load, args->restored.url);
    own->restored.copy = keep(load, args->restored.copy);
    json_incref(own->restored.entry);
    td_settings_copy(&load->settings, args->settings);
    own->settings = &load->settings;
    const char *url = own->restored.url ? own->restored.url : own->location;
    char *shown = td_hide_url_secrets(own->node == TD_FUNCTION_NODE ? own->handler : url);
    load->url = td_arena_copy(&load->strings, td_str_of(shown)).ptr;
    free(shown);
}

td_load *td_load_start(td_registry *r, const td_load_args *args) {
    td_load *load = td_calloc(1, sizeof *load);
    load->registry = r;
    copy_args(load, args);
    load->rank = args->at_startup ? ++r->last_rank : 0;
    load->asked_wall_us = td_wall_us();
    load->preparation = (td_prepare_args){.load = &load->args,
                                          .model_settings = r->host->model_settings,
                                          .cancelled = &load->cancelled};
    load->deadline = td_timer_new(r->host->loop, on_deadline, load);
    load->turn = (td_turn){.granted = download_and_open,
                           .overdue = on_overdue,
                           .is_urgent = has_requests,
                           .data = load};
    td_list_append(&r->loads, &load->link);
    r->opening_at_startup += args->at_startup;
    td_turn_request(&r->turns, &load->turn);
    return load;
}

void td_load_detach(td_load *load) {
    load->args.done = NULL;
}

void td_load_cancel(td_load *load) {
    td_load_detach(load);
    td_error err;
    td_fail(&err, TD_WITHDRAWN, "It is no longer wanted");
    if (td_linked(&load->link)) fail_to_open(load, &err);
}

void td_load_stop_all(td_registry *r) {
    td_error err;
    td_fail(&err, TD_UNAVAILABLE, "The server is stopping");
    TD_EACH(td_load, load, &r->loads, link) give_up(load, &err);
}

bool td_load_wants_url(const td_registry *r, const char *url) {
    TD_EACH(td_load, load, &r->loads, link) {
        if (strcmp(load->url, url) == 0) return true;
    }
    return false;
}

void td_load_add_unopened(const td_registry *r, json_t *models) {
    TD_EACH(td_load, load, &r->loads, link) {
        if (load->args.restored.entry) copy_entry(&load->args.restored, models);
    }
}
