#include "model/prepare.h"

#include <stdlib.h>

#include "archive/runner.h"
#include "archive/store.h"
#include "base/log.h"
#include "config/sources.h"
#include "model/shortcut.h"

static void read_model_settings(const td_package *p, json_t *model_settings, td_settings *s) {
    json_t *entry = json_object_get(json_object_get(model_settings, p->name), p->version);
    char *in_models = td_format("the models setting for %s", p->name);
    char *in_yaml = td_format("the YAML of %s", p->name);
    td_settings_read_model(s, entry, TD_FROM_MODELS_JSON, in_models);
    for (td_setting id = 0; td_enabled(s, TD_S_OVERRIDE_YAML) && id < TD_SETTING_COUNT; id++)
        if (td_source_of(s, id) == TD_FROM_MODELS_JSON)
            s->values[id].source = TD_FROM_MODELS_OVERRIDE;

    td_settings before;
    td_settings_copy(&before, s);
    td_settings_read_model(s, p->config, TD_FROM_YAML, in_yaml);
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++)
        if (td_source_of(&before, id) == TD_FROM_MODELS_JSON &&
            strcmp(td_text(&before, id), td_text(s, id)) != 0)
            td_log(TD_WARN,
                   "%s in %s is ignored: the model's YAML sets it. Add \"overrideYaml\": true to "
                   "the entry",
                   td_setting_rows[id].yaml, in_models);
    td_settings_fini(&before);
    free(in_models);
    free(in_yaml);
}

static bool open_package(const td_prepare_args *args, const char *path, td_package *p,
                         td_settings *s, td_error *err) {
    const td_load_args *load = args->load;
    const char *default_handler = td_text(s, TD_S_DEFAULT_HANDLER);
    const char *named_after = args->download ? args->download_name : path;
    char *scratch = td_absolute_path(td_temp_dir());
    char *name = td_enabled(s, TD_S_LEGACY_MODEL_NAMES) ? td_legacy_name_from_path(named_after)
                                                        : td_name_from_path(named_after);
    td_package_args package = {
        .path = path,
        .name = load->name,
        .handler = load->handler,
        .runtime = load->runtime,
        .default_handler = *default_handler ? default_handler : NULL,
        .needs_name = !load->at_startup,
        .fallback_name = name,
        .scratch = scratch,
        .limits = {td_number(s, TD_S_MAX_UNPACKED_SIZE), args->cancelled, args->skim,
                   td_number(s, TD_S_MAX_UNPACKED_FILES)},
    };
    bool ok = td_package_open(p, &package, err);
    if (ok) {
        read_model_settings(p, args->model_settings, s);
        if (!load->runtime && *td_text(s, TD_S_RUNTIME_TYPE)) {
            package.runtime = td_text(s, TD_S_RUNTIME_TYPE);
            free(p->runtime);
            p->runtime = td_strdup(package.runtime);
        }
        ok = td_package_choose_runner(p, &package, err);
    }
    if (ok) td_take_shortcut(p, s);
    if (!ok) td_package_fini(p);
    free(name);
    free(scratch);
    return ok;
}

bool td_prepare(const td_prepare_args *args, td_package *package, td_settings *settings,
                char **path, td_error *err) {
    const td_load_args *load = args->load;
    *package = (td_package){0};
    *path = args->download ? td_strdup(args->download)
                           : td_store_find(td_text(settings, TD_S_MODEL_STORE), load->location,
                                           td_load_is_trusted(load), err);
    if (!*path) return false;
    td_scratch holder = {0};
    if (args->temporary) {
        char *dir = td_dir_name(*path);
        td_scratch_adopt(&holder, dir);
        free(dir);
    }
    bool ok = open_package(args, *path, package, settings, err);
    if (ok && !package->unpacked.path) {
        package->unpacked = holder; /* a lone file is used where it lies */
    } else {
        td_scratch_remove(&holder);
    }
    return ok;
}

bool td_prepare_to_look(const td_load_args *load, json_t *model_settings, td_package *package,
                        td_settings *settings, td_error *err) {
    static const atomic_bool never = false;
    td_prepare_args args = {
        .load = load, .model_settings = model_settings, .cancelled = &never, .skim = true};
    td_settings_copy(settings, load->settings);
    char *path = NULL;
    bool ok = td_prepare(&args, package, settings, &path, err);
    free(path);
    return ok;
}
