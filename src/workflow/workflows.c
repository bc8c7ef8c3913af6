/* A workflow's life, from its registration until its files have gone. */
#include <stdlib.h>

#include "base/json.h"
#include "base/log.h"
#include "base/url.h"
#include "workflow/internal.h"

static td_loop *loop_of(const td_workflow *w) {
    return w->registry->host->loop;
}

void td_workflow_changed(td_workflow *w) {
    td_task_post(loop_of(w), &w->review);
}

static void tell(td_link *waiters, const td_workflow *w, const td_error *err) {
    for (td_link *link; (link = td_list_pop(waiters));) {
        td_workflow_waiter *waiter = TD_CONTAINER(link, td_workflow_waiter, link);
        waiter->done(waiter, w, err);
    }
}

static void enter(td_workflow *w, td_workflow_phase phase) {
    if (w->phase == TD_WORKFLOW_OPENING && w->at_startup) td_registry_note_opened(w->registry);
    w->phase = phase;
    td_workflow_changed(w);
}

/* Requests that wait for nodes to load cannot be served, and are told `why`. */
static void retire(td_workflow *w, uint64_t drain_us, const td_error *why) {
    w->drain_until_us = TD_MIN(w->drain_until_us, td_now_us() + drain_us);
    td_timer_set(w->drain_timer, w->drain_until_us);
    if (w->phase < TD_WORKFLOW_SERVING) {
        w->failure = *why;
        w->failure.uncut = w->failure.tags = (td_str){0};
        if (why->detail) w->failure.detail = td_strdup(why->detail);
    }
    if (w->phase < TD_WORKFLOW_DRAINING) enter(w, TD_WORKFLOW_DRAINING);
}

void td_workflow_report_setback(td_workflow *w, const td_error *err) {
    tell(&w->registering, w, err);
}

static void bar_readiness(td_workflow *w, const td_error *err) {
    char *name = w->name ? td_strdup(w->name) : td_name_from_path(w->url);
    char *reason = td_format("Workflow \"%s\" has failed: %s", name, err->message);
    json_object_set_new_nocheck(w->registry->failed_workflows, name, td_json_text(reason));
    free(reason);
    free(name);
}

void td_workflow_fail(td_workflow *w, const td_error *err) {
    if (w->phase >= TD_WORKFLOW_SERVING) return;
    td_log(w->at_startup ? TD_ERROR : TD_WARN, "Failed to load workflow: %s: %s", w->url,
           err->message);
    retire(w, 0, err);
    if (!w->at_startup) return;
    bool name_is_served = err->code == TD_CONFLICT && !w->owns_name;
    if (!name_is_served) bar_readiness(w, err);
    tell(&w->registering, w, err);
}

static bool take_name(td_workflow *w, td_error *err) {
    const char *stated = w->bundle.war.name;
    if (!w->name) w->name = stated ? td_strdup(stated) : td_name_from_path(w->url);
    if (!td_spec_check_name("workflow", td_str_of(w->name), err)) return false;
    td_link *list = &w->all->list, *place = list;
    TD_EACH(td_workflow, other, list, link) {
        if (!other->owns_name) continue;
        int order = strcmp(other->name, w->name);
        if (order == 0)
            return td_fail(err, TD_CONFLICT, "Workflow %s is already registered.%s", w->name,
                           td_workflow_takes_requests(other) ? "" : " It is going; try again.");
        if (order > 0 && place == list) place = &other->link;
    }
    td_list_remove(&w->link);
    td_list_insert_before(place, &w->link);
    w->owns_name = true;
    return true;
}

static void load(td_workflow *w) {
    td_error err;
    if (!take_name(w, &err) || !td_nodes_load(w, &err)) {
        td_workflow_fail(w, &err);
        return;
    }
    td_bundle_log_ignored(&w->bundle, w->url);
    td_workflow_meters_init(&w->meters, w->registry->host->metrics, w->name, &w->bundle.spec.graph);
    enter(w, TD_WORKFLOW_LOADING);
}

static void serve(td_workflow *w) {
    enter(w, TD_WORKFLOW_SERVING);
    td_workflows_dismiss_failure(w->all, td_str_of(w->name));
    td_runs_resume(w);
    tell(&w->registering, w, NULL);
}

static void drain(td_workflow *w) {
    uint64_t now_us = td_now_us();
    td_opening_cancel(w->opening);
    if (w->failure.code != TD_OK) {
        td_runs_abort(w, w->failure.message);
    } else if (now_us >= w->drain_until_us) {
        td_runs_abort(w, w->registry->stopping
                             ? "The server is stopping, and shutdown_timeout has passed"
                             : "It is being unregistered, and unregister_model_timeout has passed");
    }
    if (w->run_count || w->opening) return;
    enter(w, TD_WORKFLOW_CLOSING);
    td_nodes_remove(w, w->drain_until_us > now_us ? w->drain_until_us - now_us : 0);
}

static void workflow_free(td_workflow *w) {
    td_list_remove(&w->link);
    td_task_cancel(&w->review);
    td_timer_free(w->drain_timer);
    td_workflow_meters_fini(&w->meters);
    td_bundle_fini(&w->bundle);
    td_settings_fini(&w->settings);
    free((char *)w->failure.detail);
    free(w->name);
    free(w->url);
    free(w);
}

static void remove_files(void *data) {
    td_war_fini(&((td_workflow *)data)->bundle.war);
}

static void on_files_removed(void *data) {
    td_workflow *w = data;
    tell(&w->registering, w, &w->failure);
    tell(&w->unregistering, w, NULL);
    workflow_free(w);
}

static void close_down(td_workflow *w) {
    w->leaving++;
    td_registry_offload(w->registry, remove_files, on_files_removed, w);
}

static void review(void *data) {
    td_workflow *w = data;
    if (w->phase == TD_WORKFLOW_OPENING && !w->opening) {
        load(w);
    } else if (w->phase == TD_WORKFLOW_LOADING && !td_nodes_are_loading(w)) {
        serve(w);
    } else if (w->phase == TD_WORKFLOW_DRAINING) {
        drain(w);
    } else if (w->phase == TD_WORKFLOW_CLOSING && !w->leaving) {
        close_down(w);
    }
}

static void on_drain_deadline(void *data) {
    td_workflow *w = data;
    w->drain_until_us = 0;
    td_workflow_changed(w);
}

void td_workflows_register(td_workflows *all, const td_workflow_args *args,
                           td_workflow_waiter *waiter) {
    td_workflow *w = td_calloc(1, sizeof *w);
    w->all = all;
    w->registry = all->registry;
    w->name = args->name && *args->name ? td_strdup(args->name) : NULL;
    w->url = td_hide_url_secrets(args->location);
    w->at_startup = args->at_startup;
    w->sign = args->sign;
    td_settings_copy(&w->settings, args->settings);
    td_list_init(&w->runs);
    td_list_init(&w->registering);
    td_list_init(&w->unregistering);
    w->drain_until_us = TD_NEVER;
    w->drain_timer = td_timer_new(loop_of(w), on_drain_deadline, w);
    w->review = (td_task){.run = review, .data = w};
    td_list_append(&w->registering, &waiter->link);
    td_list_append(&all->list, &w->link);
    w->registry->opening_at_startup += w->at_startup;
    td_opening_start(w, args->location);
}

void td_workflow_unregister(td_workflow *w, td_workflow_waiter *waiter) {
    td_error why;
    td_fail(&why, TD_WITHDRAWN, "Workflow %s was unregistered before its nodes had loaded",
            w->name);
    td_list_append(&w->unregistering, &waiter->link);
    td_workflows_dismiss_failure(w->all, td_str_of(w->name));
    retire(w, td_number(&w->settings, TD_S_DRAIN_TIMEOUT) * TD_SECOND, &why);
}

void td_workflows_init(td_workflows *all, td_registry *registry) {
    all->registry = registry;
    td_list_init(&all->list);
    td_list_init(&all->to_merge);
}

void td_workflows_stop(td_workflows *all, uint64_t drain_us) {
    td_error why;
    td_fail(&why, TD_UNAVAILABLE, "The server is stopping");
    TD_EACH(td_workflow, w, &all->list, link) retire(w, drain_us, &why);
}

/* Any that are left are of a start that failed before the loop ran. */
void td_workflows_fini(td_workflows *all) {
    td_workflows_stop(all, 0);
    TD_EACH(td_workflow, w, &all->list, link) {
        td_opening_cancel(w->opening);
        tell(&w->registering, w, &w->failure);
        workflow_free(w);
    }
}

td_workflow *td_workflows_find(const td_workflows *all, td_str name, td_error *err) {
    TD_EACH(td_workflow, w, &all->list, link) {
        if (td_workflow_takes_requests(w) && td_str_is(name, w->name)) return w;
    }
    const char *reason =
        json_string_value(json_object_getn(all->registry->failed_workflows, name.ptr, name.len));
    td_fail(err, TD_NO_MODEL, "Workflow not found: %.*s%s%s", TD_STR_ARG(name), reason ? ". " : "",
            reason ? reason : "");
    return NULL;
}

bool td_workflows_dismiss_failure(td_workflows *all, td_str name) {
    return json_object_deln(all->registry->failed_workflows, name.ptr, name.len) == 0;
}
