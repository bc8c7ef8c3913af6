/* From a location to a workflow's bundle, off the loop. A download is not kept: it lies in a
 * scratch folder until it is unpacked. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"
#include "base/url.h"
#include "model/supply.h"
#include "workflow/internal.h"

struct td_opening {
    td_workflow *workflow;
    td_turn turn;
    td_timer *deadline;
    td_helper *helper;
    atomic_bool cancelled;

    /* While `on_thread`, these are the thread's. */
    bool on_thread;
    char *location;
    bool downloaded, temporary, opened;
    td_error err;
};

static void end(td_opening *o) {
    td_workflow *w = o->workflow;
    w->opening = NULL;
    if (!o->opened) td_workflow_fail(w, &o->err);
    td_workflow_changed(w);
    td_turn_end(&o->turn);
    td_timer_free(o->deadline);
    free(o->location);
    free(o);
}

static void open_files(void *data) {
    td_opening *o = data;
    td_workflow *w = o->workflow;
    td_scratch holder = {0};
    char *folder = td_dir_name(o->location);
    if (o->temporary) td_scratch_adopt(&holder, folder);
    td_bundle_args args = {.location = o->location,
                           .is_download = o->downloaded,
                           .trusted = w->at_startup,
                           .settings = &w->settings,
                           .cancelled = &o->cancelled};
    o->opened = td_bundle_open(&w->bundle, &args, &o->err);
    td_scratch_remove(&holder);
    free(folder);
}

static void on_opened(void *data) {
    end(data);
}

static void on_deadline(void *data) {
    td_workflow *w = ((td_opening *)data)->workflow;
    td_error err;
    td_fail(&err, TD_INTERNAL, "Opening %s took longer than unpack_timeout, %" PRIu64 " s", w->url,
            td_number(&w->settings, TD_S_UNPACK_TIMEOUT));
    td_workflow_fail(w, &err);
}

static void start_thread(td_opening *o) {
    td_workflow *w = o->workflow;
    td_timer_set(o->deadline,
                 td_now_us() + td_number(&w->settings, TD_S_UNPACK_TIMEOUT) * TD_SECOND);
    o->on_thread = true;
    td_registry_offload(w->registry, open_files, on_opened, o);
}

static void on_downloaded(void *data, const td_helper_result *result) {
    td_opening *o = data;
    td_workflow *w = o->workflow;
    o->helper = NULL;
    td_registry_work_ended(w->registry);
    if (!td_download_check(result, w->url, &w->settings, &o->err)) {
        end(o);
        return;
    }
    free(o->location);
    o->location = td_str_dup(td_str_of(td_json_get_text(result->answer, "path")));
    o->downloaded = true;
    o->temporary = json_is_true(json_object_get(result->answer, "temporary"));
    start_thread(o); /* even if it was cancelled: that removes the scratch folder */
}

static void on_granted(void *data) {
    td_opening *o = data;
    td_workflow *w = o->workflow;
    if (!td_is_url(o->location)) {
        start_thread(o);
        return;
    }
    td_settings storeless;
    td_settings_copy(&storeless, &w->settings);
    td_settings_set(&storeless, TD_S_MODEL_STORE, TD_STR(""), TD_FROM_API, &o->err);
    td_log(TD_INFO, "Downloading %s", w->url);
    td_load_args args = {.location = o->location,
                         .settings = &storeless,
                         .sign = w->sign,
                         .at_startup = w->at_startup};
    o->helper = td_download_start(w->registry, &args, on_downloaded, o, &o->err);
    td_settings_fini(&storeless);
    if (o->helper) {
        td_registry_work_began(w->registry);
    } else {
        end(o);
    }
}

static void on_overdue(void *data) {
    td_log(TD_INFO, "%s is still loading after load_patience; other models go ahead",
           ((td_opening *)data)->workflow->url);
}

static bool is_urgent(const void *data) {
    (void)data;
    return false; /* no request can wait for it yet */
}

void td_opening_start(td_workflow *w, const char *location) {
    td_opening *o = w->opening = td_calloc(1, sizeof *o);
    o->workflow = w;
    o->location = td_strdup(location);
    o->deadline = td_timer_new(w->registry->host->loop, on_deadline, o);
    o->turn =
        (td_turn){.granted = on_granted, .overdue = on_overdue, .is_urgent = is_urgent, .data = o};
    td_turn_request(&w->registry->turns, &o->turn);
}

void td_opening_cancel(td_opening *o) {
    if (!o) return;
    atomic_store(&o->cancelled, true);
    td_helper_kill(o->helper);
    if (!o->helper && !o->on_thread) end(o);
}
