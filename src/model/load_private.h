/* A load takes two turns. In the first it downloads and opens the files, and learns the model's
 * name. The model is then added with its workers held back, so that requests queue. In the second
 * it installs requirements and starts the workers. Each step's time limit starts with the step. */
#pragma once

#include "base/arena.h"
#include "model/helper.h"
#include "model/prepare.h"

struct td_load {
    td_link link; /* in the registry until the model is added or has failed */
    td_registry *registry;
    td_load_args args;
    td_arena strings;
    td_settings settings;
    const char *url; /* as it may be shown */
    unsigned rank;
    uint64_t asked_wall_us;
    td_turn turn;
    td_timer *deadline;
    td_helper *helper;
    bool overdue, finished;
    bool downloaded_anew; /* into the store, so that a failure removes it */

    const char *old_version;                   /* of the model that it is to replace, or NULL */
    unsigned old_min_workers, old_max_workers; /* its limits, when last seen */
    td_model *model;                           /* once it is added */
    td_watcher watcher;
    bool must_install;

    /* While `on_thread`, these and the settings are the thread's. */
    bool on_thread;
    atomic_bool cancelled;
    td_prepare_args preparation;
    bool prepared, opened;
    td_package package;
    char *path;
    uint64_t fingerprint;
    td_error err;
};

/* load.c */
void td_load_report(td_load *load, td_model *model, const td_error *err);
/* Reports, if it has not yet. May free the load. */
void td_load_finish(td_load *load, td_model *model, const td_error *err);
void td_load_free_if_unused(td_load *load);
void td_load_note_failure(td_load *load, const char *name, const td_error *err);

/* load_workers.c: takes over once the model is added. */
void td_load_bring_up(td_load *load);
