/* torchd config: what a start with these arguments would run on, and where each value is from. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log_line.h"
#include "base/url.h"
#include "cli/cli.h"
#include "cli/plan.h"
#include "config/secrets.h"
#include "config/sources.h"
#include "model/prepare.h"

enum { NAME_COLUMN = 32, VALUE_COLUMN = 32 };

static const char *const source_names[] = {
    [TD_FROM_DEFAULT] = "default",
    [TD_FROM_SNAPSHOT] = "snapshot",
    [TD_FROM_FILE] = "file",
    [TD_FROM_ENV] = "variable",
    [TD_FROM_MODELS_JSON] = "models",
    [TD_FROM_YAML] = "yaml",
    [TD_FROM_MODELS_OVERRIDE] = "models",
    [TD_FROM_FLAG] = "flag",
    [TD_FROM_TS_ENV] = "variable",
    [TD_FROM_RESTORED] = "snapshot",
    [TD_FROM_API] = "api",
};

typedef struct {
    json_t *model_settings, *models;
    bool failed;
} survey;

static json_t *take_text(char *text) {
    json_t *value = td_json_text(text);
    free(text);
    return value;
}

static json_t *describe_value(const td_settings *s, td_setting id) {
    const char *text = td_text(s, id);
    json_t *value = NULL;
    if (td_setting_rows[id].secret && *text) {
        value = json_string("(hidden)");
    } else if (td_setting_rows[id].has_urls) {
        value = take_text(td_setting_public_text(s, id));
    } else {
        value = td_setting_json(s, id);
    }
    const char *source = s->values[id].filled_by ? "platform" : source_names[td_source_of(s, id)];
    return json_pack("{so ss so}", "value", value, "source", source, "origin",
                     take_text(td_setting_origin(s, id)));
}

static json_t *describe_server(const td_settings *s) {
    json_t *all = json_object();
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const td_setting_row *row = &td_setting_rows[id];
        if (row->key) json_object_set_new(all, row->key, describe_value(s, id));
        if (id == TD_S_NO_SNAPSHOTS || id == TD_S_REFRESH_REQUIREMENTS)
            json_object_set_new(all, row->flag, describe_value(s, id));
    }
    return all;
}

static json_t *restored_count(unsigned count) {
    return json_pack("{si ss ss}", "value", (int)count, "source", "snapshot", "origin",
                     "model_snapshot");
}

static void describe_opened(json_t *model, const td_load_args *args, const td_package *p,
                            const td_settings *s) {
    json_t *own = json_object();
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++)
        if (td_setting_rows[id].yaml)
            json_object_set_new(own, td_setting_rows[id].yaml, describe_value(s, id));
    if (args->restored.scaled) {
        json_object_set_new(own, "minWorkers", restored_count(args->restored.min_workers));
        json_object_set_new(own, "maxWorkers", restored_count(args->restored.max_workers));
    }
    json_object_set_new(model, "name", td_json_text(p->name));
    json_object_set_new(model, "version", td_json_text(p->version));
    json_object_set_new(model, "runtime", td_json_text(p->native ? p->native : p->runtime));
    if (p->handler) json_object_set_new(model, "handler", td_json_text(p->handler));
    if (p->requirements) json_object_set_new(model, "requirements", td_json_text(p->requirements));
    json_object_set_new(model, "settings", own);
}

static void describe_model(void *data, const td_load_args *args) {
    survey *all = data;
    const char *url = args->restored.url ? args->restored.url : args->location;
    json_t *model = json_pack("{so}", "url", take_text(td_hide_url_secrets(url)));
    json_array_append_new(all->models, model);
    if (td_is_url(args->location)) {
        json_object_set_new(model, "note", json_string("not opened: a start would download it"));
        return;
    }
    td_settings settings;
    td_package package;
    td_error err;
    if (td_prepare_to_look(args, all->model_settings, &package, &settings, &err)) {
        describe_opened(model, args, &package, &settings);
    } else {
        json_object_set_new(model, "error", td_json_text(err.message));
        all->failed = true;
    }
    td_package_fini(&package);
    td_settings_fini(&settings);
}

/* As JSON spells it, so that no text from an archive can act on the terminal. */
static void print_value(FILE *out, const json_t *value, int width) {
    td_buf text = {0};
    if (json_is_string(value)) {
        td_log_add_json(&text, (td_str){json_string_value(value), json_string_length(value)});
    } else {
        td_json_write(&text, value, JSON_COMPACT | JSON_ENSURE_ASCII);
    }
    td_str shown = td_buf_str(&text);
    if (json_string_length(value)) shown = (td_str){shown.ptr + 1, shown.len - 2};
    int printed = 0;
    for (size_t i = 0; i < shown.len; i++, printed++) {
        bool escape = shown.ptr[i] == '\\' && i + 1 < shown.len;
        if (escape && strchr("\"\\", shown.ptr[i + 1])) i++;
        fputc(shown.ptr[i], out);
    }
    fprintf(out, "%*s", TD_MAX(width - printed, 0), "");
    td_buf_fini(&text);
}

/* For a model, those that it takes from `server` are left out. */
static void print_settings(FILE *out, json_t *settings, json_t *server) {
    const char *name = NULL;
    json_t *setting = NULL;
    json_object_foreach(settings, name, setting) {
        td_setting id = td_setting_find(offsetof(td_setting_row, yaml), td_str_of(name));
        const char *key = server && id != TD_SETTING_COUNT ? td_setting_rows[id].key : NULL;
        if (key && json_equal(json_object_get(server, key), setting)) continue;
        fprintf(out, "  %-*s ", NAME_COLUMN, name);
        print_value(out, json_object_get(setting, "value"), VALUE_COLUMN);
        fputc(' ', out);
        print_value(out, json_object_get(setting, "origin"), 0);
        fputc('\n', out);
    }
}

static void print_text(FILE *out, const json_t *doc) {
    json_t *server = json_object_get(doc, "settings"), *model = NULL, *value = NULL;
    fputs("Server\n", out);
    print_settings(out, server, NULL);
    size_t i = 0;
    json_array_foreach(json_object_get(doc, "models"), i, model) {
        fputs("\nModel ", out);
        print_value(out, json_object_get(model, "url"), 0);
        fputc('\n', out);
        const char *name = NULL;
        json_object_foreach(model, name, value) {
            if (!json_is_string(value) || strcmp(name, "url") == 0) continue;
            fprintf(out, "  %-*s ", NAME_COLUMN, name);
            print_value(out, value, 0);
            fputc('\n', out);
        }
        print_settings(out, json_object_get(model, "settings"), server);
    }
}

static int show(FILE *out, const td_invocation *in, bool as_json) {
    const td_settings *s = &in->settings;
    td_error err;
    survey all = {.model_settings = td_settings_models_json(s, &err), .models = json_array()};
    json_t *doc = json_pack("{so so}", "settings", describe_server(s), "models", all.models);
    int status = 0;
    if (!all.model_settings ||
        !td_plan_models(s, in->positional, in->positional_count, describe_model, &all, &err)) {
        status = td_cli_fail("Invalid configuration: %s", err.message);
    } else if (as_json) {
        json_dumpf(doc, out, JSON_INDENT(2));
        fputc('\n', out);
    } else {
        print_text(out, doc);
    }
    json_decref(all.model_settings);
    json_decref(doc);
    return all.failed ? TD_EXIT_FAILURE : status;
}

/* The arguments are those of a start: `serve MODEL... FLAGS`, or TorchServe's flags. */
static bool resolve(td_invocation *in, int argc, char **argv, int *status) {
    bool serve = argc > 0 && strcmp(argv[0], "serve") == 0;
    td_door door = serve ? TD_DOOR_SERVE : TD_DOOR_TORCHSERVE;
    if (!td_invocation_parse(in, door, argc - serve, argv + serve, status)) return false;
    if (!serve && in->positional_count) {
        *status = td_cli_usage_error("unexpected '%s'; name models with --models, or after 'serve'",
                                     in->positional[0]);
    } else if (!td_invocation_configure_server(in)) {
        *status = TD_EXIT_FAILURE;
    }
    return *status == 0;
}

static bool set_json(void *as_json, const char *value, td_error *err) {
    (void)value, (void)err;
    return *(bool *)as_json = true;
}

int td_cli_config(const char *command, int argc, char **argv) {
    (void)command;
    static td_option_taker *const takers[TD_CONFIG_OPTION_COUNT] = {[TD_CONFIG_JSON] = set_json};
    bool as_json = false;
    td_error err;
    if (!td_arguments_take_own(&td_commands[TD_COMMAND_CONFIG], takers, &as_json, &argc, argv,
                               &err))
        return td_cli_report(&err);
    /* The log goes to standard output, which here is for the answer. */
    FILE *out = fdopen(dup(STDOUT_FILENO), "w");
    if (!out) return td_cli_fail("standard output is closed");
    dup2(STDERR_FILENO, STDOUT_FILENO);
    setlocale(LC_CTYPE, "C.UTF-8"); /* libarchive converts names to it */

    td_invocation in;
    int status = 0;
    if (resolve(&in, argc, argv, &status)) status = show(out, &in, as_json);
    td_invocation_fini(&in);
    td_log_flush();
    bool was_written = !ferror(out);
    return fclose(out) == 0 && was_written ? status
                                           : td_cli_fail("cannot write to standard output");
}
