#include "model/reload.h"

#include <stdlib.h>

#include "archive/fingerprint.h"
#include "base/log.h"
#include "base/url.h"
#include "model/load.h"

#define POLL_US (250 * TD_MS)

/* One path, as it is served under one name. */
typedef struct {
    td_link link;
    char *name, *path;
    /* Fingerprints, or 0. While the reloader polls, the first is its thread's. */
    uint64_t latest, before, tried;
    bool is_loading;
} watched;

struct td_reloader {
    td_registry *registry;
    td_timer *timer;
    td_link watched;
    bool is_polling;
};

static bool is_watchable(const td_model *m) {
    return m->at_startup && !td_is_url(m->url) && !td_registry_origin(m)->by_api;
}

static bool is_of(const watched *w, const td_model *m) {
    return is_watchable(m) && strcmp(w->name, m->package.name) == 0 &&
           strcmp(w->path, td_registry_origin(m)->path) == 0;
}

static void watch(td_reloader *reloader, const td_model *m) {
    TD_EACH(watched, w, &reloader->watched, link) {
        if (is_of(w, m)) return;
    }
    watched *w = td_calloc(1, sizeof *w);
    w->name = td_strdup(m->package.name);
    w->path = td_strdup(td_registry_origin(m)->path);
    w->tried = td_registry_origin(m)->fingerprint;
    td_list_append(&reloader->watched, &w->link);
}

static void on_reloaded(void *data, td_model *m, const td_error *err) {
    watched *w = data;
    w->is_loading = false;
    if (m)
        td_say_and_log("Model %s %s is reloaded", m->package.name, m->package.version);
    else
        td_log(TD_ERROR, "%s is not reloaded, and goes on as it was: %s", w->name, err->message);
}

static void reload(td_registry *r, watched *w) {
    TD_EACH(td_model, m, &r->models, link) {
        if (!is_of(w, m)) continue;
        const td_origin *origin = td_registry_origin(m);
        td_log(TD_INFO, "The files of %s have changed", w->name);
        w->is_loading = true;
        td_load_start(r, &(td_load_args){.location = m->url,
                                         .name = w->name,
                                         .handler = origin->handler,
                                         .runtime = origin->runtime,
                                         .settings = r->host->settings,
                                         .replace = true,
                                         .reloaded_version = m->package.version,
                                         .wait = true,
                                         .done = on_reloaded,
                                         .data = w});
        return;
    }
}

static void take_fingerprints(void *data) {
    td_reloader *reloader = data;
    TD_EACH(watched, w, &reloader->watched, link) w->latest = td_fingerprint(w->path);
}

static void on_fingerprints(void *data) {
    td_reloader *reloader = data;
    td_registry *r = reloader->registry;
    reloader->is_polling = false;
    if (r->stopping) return;
    TD_EACH(watched, w, &reloader->watched, link) {
        /* What is still being written is left until it rests. */
        bool rests = w->latest == w->before;
        w->before = w->latest;
        if (!w->tried) w->tried = w->latest;
        if (!rests || w->latest == w->tried || w->is_loading) continue;
        w->tried = w->latest;
        reload(r, w);
    }
    td_timer_set(reloader->timer, td_now_us() + POLL_US);
}

static void poll_files(void *data) {
    td_reloader *reloader = data;
    td_registry *r = reloader->registry;
    if (r->stopping) return;
    TD_EACH(td_model, m, &r->models, link) {
        if (is_watchable(m)) watch(reloader, m);
    }
    reloader->is_polling = true;
    td_registry_offload(r, take_fingerprints, on_fingerprints, reloader);
}

td_reloader *td_reloader_new(td_registry *r) {
    td_reloader *reloader = td_calloc(1, sizeof *reloader);
    reloader->registry = r;
    reloader->timer = td_timer_new(r->host->loop, poll_files, reloader);
    td_list_init(&reloader->watched);
    return reloader;
}

void td_reloader_note_model(td_reloader *reloader) {
    if (reloader && !reloader->is_polling) td_timer_set(reloader->timer, td_now_us());
}

void td_reloader_free(td_reloader *reloader) {
    if (!reloader) return;
    TD_EACH(watched, w, &reloader->watched, link) {
        free(w->name);
        free(w->path);
        free(w);
    }
    td_timer_free(reloader->timer);
    free(reloader);
}
