/* A load's second turn: from a model that is added to one whose workers have loaded. */
#include "model/load_private.h"
#include "model/supply.h"

static void undo(td_load *load) {
    td_registry *r = load->registry;
    td_origin *origin = td_registry_origin(load->model);
    origin->owns_download = origin->downloaded_anew;
    td_registry_remove(r, load->model, 0);
}

/* A request to scale that came while the replacement loaded was meant for it too. */
static bool catches_up(td_load *load) {
    td_model *m = load->model;
    td_error absent;
    const td_model *old = td_registry_find(load->registry, td_str_of(m->package.name),
                                           td_str_of(load->old_version), &absent);
    if (!old ||
        (old->min_workers == load->old_min_workers && old->max_workers == load->old_max_workers))
        return false;
    load->old_min_workers = old->min_workers;
    load->old_max_workers = old->max_workers;
    td_registry_scale(load->registry, m, old->min_workers, old->max_workers, 0);
    return true;
}

static void on_model_changed(td_watcher *watcher, td_model *m) {
    td_load *load = TD_CONTAINER(watcher, td_load, watcher);
    td_registry *r = load->registry;
    td_error err;
    td_scaling scaling = td_model_scaling(m, &err);
    if (scaling == TD_SCALING || (m->held && !m->removed)) return;
    if (scaling == TD_SCALED && load->old_version && catches_up(load)) return;
    if (scaling == TD_SCALED && load->old_version &&
        !td_registry_promote(r, m, load->old_version, &err))
        scaling = TD_SCALING_FAILED;
    bool undoable = load->args.wait && !load->args.at_startup;
    if (scaling == TD_SCALED && undoable) td_registry_forget_failure(r, td_str_of(m->package.name));
    if (scaling == TD_SCALING_FAILED && undoable && !m->removed) {
        if (m->is_default && !load->args.node)
            td_registry_note_failure(r, m->package.name, &err, false);
        undo(load);
    }
    td_load_finish(load, scaling == TD_SCALED ? m : NULL, &err);
}

/* As in TorchServe, even a caller who does not wait for the workers learns of a failed install. */
static void answer_if_impatient(td_load *load) {
    if (load->args.wait || load->must_install) return;
    td_registry_forget_failure(load->registry, td_str_of(load->model->package.name));
    td_load_report(load, load->model, NULL);
}

static void release_workers(td_load *load) {
    td_model *m = load->model;
    load->must_install = m->held = false;
    td_model_scale(m, m->min_workers, m->max_workers, 0);
    answer_if_impatient(load);
}

static void fail_to_install(td_load *load, const td_error *err) {
    td_load_note_failure(load, load->model->package.name, err);
    undo(load);
    td_load_finish(load, NULL, err);
}

static void on_installed(void *data, const td_helper_result *result) {
    td_load *load = data;
    load->helper = NULL;
    td_registry_work_ended(load->registry);
    td_error err;
    if (load->finished) {
        td_load_free_if_unused(load);
    } else if (load->model->removed) {
        return; /* the watcher is about to hear of it */
    } else if (td_install_finish(load->model, result, &err)) {
        release_workers(load);
    } else {
        fail_to_install(load, &err);
    }
}

static void install_and_start(void *data) {
    td_load *load = data;
    if (load->model->removed) return;
    if (!load->must_install) {
        release_workers(load);
        return;
    }
    td_error err;
    load->helper = td_install_start(load->model, load->asked_wall_us, on_installed, load, &err);
    if (load->helper) {
        td_registry_work_began(load->registry);
    } else {
        fail_to_install(load, &err);
    }
}

void td_load_bring_up(td_load *load) {
    td_registry *r = load->registry;
    td_model *m = load->model;
    load->must_install = td_install_is_needed(m);
    load->watcher.changed = on_model_changed;
    td_model_watch(m, &load->watcher);
    if (load->must_install || m->min_workers) {
        load->turn.granted = install_and_start;
        td_turn_request(&r->turns, &load->turn);
        answer_if_impatient(load);
    } else {
        release_workers(load);
    }
}
