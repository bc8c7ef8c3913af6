/* torchd models */
#include <stdio.h>

#include "base/bar.h"
#include "base/json.h"
#include "cli/cli.h"
#include "remote/commands.h"
#include "remote/inventory.h"
#include "remote/table.h"

static const char *text(const json_t *doc, const char *key) {
    return td_str_of(td_json_get_text(doc, key)).ptr;
}

static long long number(const json_t *doc, const char *key) {
    return json_integer_value(json_object_get(doc, key));
}

static void add_state(td_table *t, const char *state) {
    td_str s = td_str_of(state);
    td_style style = td_str_is(s, "READY") ? TD_GREEN : td_str_is(s, "FAILED") ? TD_RED : TD_YELLOW;
    td_table_add(t, style, "%s", state);
}

static void add_version(td_table *t, const json_t *model, bool has_others) {
    const json_t *workers = json_object_get(model, "workers"), *worker = NULL;
    const char *error = text(model, "error"), *state = text(model, "state");
    size_t i = 0;
    long long ready = 0;
    json_array_foreach(workers, i, worker) {
        ready += strcmp(text(worker, "status"), "READY") == 0;
        if (!*error) error = text(worker, "lastFailure");
    }
    /* TorchServe itself tells only of the workers. */
    if (!*state) state = ready ? "READY" : json_array_size(workers) ? "UNREADY" : "STOPPED";
    bool is_marked = has_others && json_is_true(json_object_get(model, "defaultVersion"));
    td_table_add(t, TD_PLAIN, "%s", text(model, "modelName"));
    td_table_add(t, TD_PLAIN, "%s%s", text(model, "modelVersion"), is_marked ? "*" : "");
    add_state(t, state);
    td_table_add(t, TD_PLAIN, "%lld/%lld", ready, TD_MAX(ready, number(model, "minWorkers")));
    td_table_add(t, TD_PLAIN, "%lld",
                 number(json_object_get(model, "jobQueueStatus"), "pendingRequests"));
    td_table_add(t, TD_PLAIN, "%s", text(model, "runtime"));
    td_table_add(t, TD_PLAIN, "%s", error);
}

static void print_versions(const json_t *versions) {
    td_table t;
    td_table_init(&t, "MODEL|VERSION|STATE|WORKERS|QUEUE|RUNTIME|LAST ERROR");
    const json_t *model = NULL;
    size_t i = 0;
    json_array_foreach(versions, i, model) {
        const char *name = text(model, "modelName");
        add_version(
            &t, model,
            strcmp(name, text(json_array_get(versions, i + 1), "modelName")) == 0 ||
                (i && strcmp(name, text(json_array_get(versions, i - 1), "modelName")) == 0));
    }
    td_table_print(&t);
}

static void print_workers(const json_t *versions) {
    td_table t = {0};
    const json_t *model = NULL, *worker = NULL;
    size_t i = 0, j = 0;
    json_array_foreach(versions, i, model) {
        json_array_foreach(json_object_get(model, "workers"), j, worker) {
            if (!t.cell_count)
                td_table_init(&t, "WORKER|VERSION|STATE|PID|MEMORY|RESTARTS|LAST FAILURE");
            td_table_add(&t, TD_PLAIN, "%s", text(worker, "id"));
            td_table_add(&t, TD_PLAIN, "%s", text(model, "modelVersion"));
            add_state(&t, text(worker, "status"));
            td_table_add(&t, TD_PLAIN, "%.0lld", TD_MAX(number(worker, "pid"), 0));
            td_table_add(&t, TD_PLAIN, "%lld MB", number(worker, "memoryUsage") / 1000000);
            td_table_add(&t, TD_PLAIN, "%lld", number(worker, "restarts"));
            td_table_add(&t, TD_PLAIN, "%s", text(worker, "lastFailure"));
        }
    }
    if (!t.cell_count) return;
    putchar('\n');
    td_table_print(&t);
}

static void print_errors(const json_t *versions) {
    const json_t *model = NULL;
    size_t i = 0;
    json_array_foreach(versions, i, model) {
        if (!*text(model, "error")) continue;
        td_buf whole = {0}, shown = {0};
        td_buf_printf(&whole, "Version %s: %s\n%s", text(model, "modelVersion"),
                      text(model, "error"), text(model, "traceback"));
        td_terminal_add_text(&shown, td_str_trim(td_buf_str(&whole)));
        printf("\n%s\n", td_buf_cstr(&shown));
        td_buf_fini(&whole);
        td_buf_fini(&shown);
    }
}

static void print(const json_t *versions, const td_arguments *a) {
    if (a->values[TD_MODELS_JSON].text) {
        /* With only ASCII, no text in it can act on a terminal. */
        json_dumpf(versions, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
        return;
    }
    print_versions(versions);
    if (!json_array_size(versions)) {
        fflush(stdout);
        fputs("The server has no models.\n", stderr);
    }
    if (!a->operands[0].text) return;
    print_workers(versions);
    print_errors(versions);
}

int td_remote_models(const td_arguments *a) {
    const char *name = a->operands[0].text;
    if (name && (!*name || strchr(name, '/')))
        return td_cli_usage_error("NAME is a model's name, with no slash; a server goes in --url");
    td_target target;
    td_session session = {0};
    td_error err;
    td_bar bar = {0};
    json_t *versions = json_array();
    td_bar_begin(&bar, TD_BAR_STEPS, "Waiting for the server");
    bool ok = td_target_init(&target, &td_management_api, a, &err) &&
              td_session_init(&session, &target, NULL, NULL, &err) &&
              td_inventory_fetch(&session, name, versions, &err);
    td_bar_end(&bar);
    td_session_fini(&session);
    td_target_fini(&target);
    if (ok) print(versions, a);
    json_decref(versions);
    return ok ? 0 : td_cli_report(&err);
}
