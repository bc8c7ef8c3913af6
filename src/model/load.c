#include "model/load.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/store.h"
#include "base/arena.h"
#include "base/log.h"
#include "config/sources.h"

struct td_load {
    td_link link; /* in the registry until the model is added or has failed */
    td_registry *registry;
    td_load_args args;
    td_arena strings;
    td_settings settings;
    td_timer *deadline;
    td_watcher watcher;
    bool finished;

    /* While `on_thread`, these are the thread's, and the rest does not change under it. */
    bool on_thread;
    atomic_bool cancelled;
    bool opened;
    td_package package;
    td_error err;
};

/* A thread that a deadline gave up on may still hold the load. */
static void free_if_unused(td_load *load) {
    if (!load->finished || load->on_thread) return;
    if (load->package.dir) td_registry_discard(load->registry, &load->package);
    td_settings_fini(&load->settings);
    td_arena_fini(&load->strings);
    free(load);
}

static void finish(td_load *load, td_model *model, const td_error *err) {
    td_list_remove(&load->watcher.link);
    if (load->args.done) load->args.done(load->args.data, model, err);
    load->finished = true;
    free_if_unused(load);
}

static void leave_queue(td_load *load) {
    td_registry *r = load->registry;
    td_list_remove(&load->link);
    td_timer_free(load->deadline);
    r->opening_at_startup -= load->args.at_startup;
    td_task_post(r->host->loop, &r->changed);
}

static void fail_to_add(td_load *load, const td_error *err) {
    const td_load_args *args = &load->args;
    if (!load->registry->stopping)
        td_log(args->at_startup ? TD_ERROR : TD_WARN, "Failed to load model: %s: %s",
               args->location, err->message);
    /* After a conflict the name is served. A caller's wrong url says nothing of any model. */
    if (err->code != TD_CONFLICT && args->at_startup) {
        char *name = args->name ? td_strdup(args->name) : td_name_from_path(args->location);
        td_registry_note_failure(load->registry, name, err, true);
        free(name);
    }
    finish(load, NULL, err);
}

static void on_model_changed(td_watcher *watcher, td_model *m) {
    td_load *load = TD_CONTAINER(watcher, td_load, watcher);
    td_registry *r = load->registry;
    td_error err;
    td_scaling scaling = td_model_scaling(m, &err);
    if (scaling == TD_SCALING) return;
    if (scaling == TD_SCALED && !load->args.at_startup)
        td_registry_forget_failure(r, td_str_of(m->package.name));
    if (scaling == TD_SCALING_FAILED && !load->args.at_startup && !m->removed) {
        if (m->is_default) td_registry_note_failure(r, m->package.name, &err, false);
        td_registry_remove(r, m, 0);
    }
    finish(load, scaling == TD_SCALED ? m : NULL, &err);
}

static void read_model_settings(td_load *load) {
    const td_package *p = &load->package;
    json_t *versions = json_object_get(load->registry->host->model_settings, p->name);
    char *in_models = td_format("the models setting for %s", p->name);
    char *in_yaml = td_format("the YAML of %s", p->name);
    td_settings_read_model(&load->settings, json_object_get(versions, p->version),
                           TD_FROM_MODELS_JSON, in_models);
    td_settings_read_model(&load->settings, p->config, TD_FROM_YAML, in_yaml);
    free(in_models);
    free(in_yaml);
}

static void add_model(td_load *load) {
    td_registry *r = load->registry;
    leave_queue(load);
    if (load->opened) read_model_settings(load);
    td_model *m = load->opened ? td_registry_add(r, &load->package, &load->settings,
                                                 load->args.location, &load->err)
                               : NULL;
    if (!m) {
        fail_to_add(load, &load->err);
        return;
    }
    m->at_startup = load->args.at_startup;
    unsigned workers = (unsigned)td_number(&m->settings, TD_S_WORKERS);
    unsigned most = (unsigned)td_number(&m->settings, TD_S_MAX_WORKERS);
    if (workers == 0 && m->at_startup)
        workers = m->gpus.on_gpu ? r->host->gpus.count : r->host->cpus;
    td_model_scale(m, workers, TD_MAX(workers, most), 0);
    if (load->args.wait) {
        load->watcher.changed = on_model_changed;
        td_model_watch(m, &load->watcher);
    } else {
        td_registry_forget_failure(r, td_str_of(m->package.name));
        finish(load, m, NULL);
    }
}

static void add_opened_models(td_registry *r) {
    bool earlier_is_opening = false;
    TD_EACH(td_load, load, &r->loads, link) {
        bool in_order = load->args.at_startup;
        if (load->on_thread) {
            earlier_is_opening |= in_order;
        } else if (!in_order || !earlier_is_opening) {
            add_model(load);
        }
    }
}

static void open_files(void *data) {
    td_load *load = data;
    const td_load_args *args = &load->args;
    const td_settings *s = &load->settings;
    char *path =
        td_store_find(td_text(s, TD_S_MODEL_STORE), args->location, args->at_startup, &load->err);
    if (!path) return;
    const char *default_handler = td_text(s, TD_S_DEFAULT_HANDLER);
    char *scratch = td_absolute_path(td_temp_dir());
    td_package_args package = {
        .path = path,
        .name = args->name,
        .handler = args->handler,
        .runtime = args->runtime,
        .default_handler = *default_handler ? default_handler : NULL,
        .needs_name = !args->at_startup,
        .scratch = scratch,
        .limits = {td_number(s, TD_S_MAX_UNPACKED_SIZE), &load->cancelled},
    };
    load->opened = td_package_open(&load->package, &package, &load->err);
    free(scratch);
    free(path);
}

static void on_opened(void *data) {
    td_load *load = data;
    td_registry *r = load->registry;
    load->on_thread = false;
    r->on_threads--;
    td_task_post(r->host->loop, &r->changed);
    free_if_unused(load);
    add_opened_models(r);
}

static void give_up(td_load *load, const td_error *err) {
    atomic_store(&load->cancelled, true);
    leave_queue(load);
    fail_to_add(load, err);
}

static void on_deadline(void *data) {
    td_load *load = data;
    td_registry *r = load->registry;
    if (!load->on_thread) return; /* it only waits for its turn */
    td_error err;
    td_fail(&err, TD_INTERNAL, "Opening %s took longer than unpack_timeout, %" PRIu64 " s",
            load->args.location, td_number(&load->settings, TD_S_UNPACK_TIMEOUT));
    give_up(load, &err);
    add_opened_models(r);
}

static const char *keep(td_load *load, const char *text) {
    return text && *text ? td_arena_copy(&load->strings, td_str_of(text)).ptr : NULL;
}

td_load *td_load_start(td_registry *r, const td_load_args *args) {
    td_load *load = td_calloc(1, sizeof *load);
    load->registry = r;
    load->args = *args;
    load->args.location = td_arena_copy(&load->strings, td_str_of(args->location)).ptr;
    load->args.name = keep(load, args->name);
    load->args.handler = keep(load, args->handler);
    load->args.runtime = keep(load, args->runtime);
    td_settings_copy(&load->settings, args->settings);
    load->args.settings = &load->settings;

    load->deadline = td_timer_new(r->host->loop, on_deadline, load);
    td_timer_set(load->deadline,
                 td_now_us() + td_number(args->settings, TD_S_UNPACK_TIMEOUT) * TD_SECOND);
    td_list_append(&r->loads, &load->link);
    r->opening_at_startup += args->at_startup;
    r->on_threads++;
    load->on_thread = true;
    td_loop_offload(r->host->loop, open_files, on_opened, load);
    return load;
}

void td_load_detach(td_load *load) {
    load->args.done = NULL;
}

void td_load_stop_all(td_registry *r) {
    td_error err;
    td_fail(&err, TD_UNAVAILABLE, "The server is stopping");
    TD_EACH(td_load, load, &r->loads, link) give_up(load, &err);
}
