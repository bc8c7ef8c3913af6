#include "cli/startup.h"

#include <stdlib.h>
#include <unistd.h>

#include "archive/store.h"
#include "base/log.h"

/* NAME=LOCATION, unless the '=' belongs to a path or a URL. */
static void load_entry(td_registry *r, td_load_args args, td_str entry) {
    char *text = td_str_dup(entry), *equals = strchr(text, '=');
    args.location = text;
    if (equals && equals < text + strcspn(text, "/:") && access(text, F_OK) != 0) {
        *equals = '\0';
        args.name = text;
        args.location = equals + 1;
    }
    /* file.py:NAME picks a function or a class. */
    char *colon = strrchr(args.location, ':'), *handler = NULL;
    if (colon && td_str_ends_i((td_str){args.location, (size_t)(colon - args.location)}, ".py")) {
        args.handler = handler = td_str_dup(td_base_name(args.location));
        *colon = '\0';
    }
    td_load_start(r, &args);
    free(handler);
    free(text);
}

static bool load_store(td_registry *r, td_load_args args, td_error *err) {
    const char *store = td_text(args.settings, TD_S_MODEL_STORE);
    td_listing models;
    if (!*store) return td_fail(err, TD_INVALID, "--models all needs --model-store");
    if (!td_store_list(store, &models, err)) return false;
    if (models.count == 0) td_log(TD_WARN, "The model store %s holds no models", store);
    for (size_t i = 0; i < models.count; i++) {
        args.location = models.names[i];
        td_load_start(r, &args);
    }
    td_listing_fini(&models);
    return true;
}

bool td_startup_load(td_registry *r, char *const *models, size_t count,
                     void (*done)(void *data, td_model *model, const td_error *err), void *data,
                     td_error *err) {
    td_load_args args = {.settings = r->host->settings,
                         .at_startup = true,
                         .wait = true,
                         .done = done,
                         .data = data};
    td_str list = td_str_of(td_text(args.settings, TD_S_LOAD_MODELS));
    if (td_str_is_i(list, "all")) {
        if (!load_store(r, args, err)) return false;
    } else if (!td_str_is_i(list, "standalone")) { /* TorchServe's manual has that for "none" */
        while (list.len) {
            td_str entry = td_str_trim(td_str_cut(&list, ','));
            if (entry.len) load_entry(r, args, entry);
        }
    }
    for (size_t i = 0; i < count; i++) load_entry(r, args, td_str_of(models[i]));
    return true;
}

void td_startup_check_settings(const td_registry *r) {
    const char *name = NULL, *version = NULL;
    json_t *versions = NULL, *entry = NULL;
    json_object_foreach(r->host->model_settings, name, versions) {
        json_object_foreach(versions, version, entry) {
            td_error err;
            if (!td_registry_find(r, td_str_of(name), td_str_of(version), &err))
                td_log(TD_WARN,
                       "The models setting for %s version %s has no effect until such a model is "
                       "registered",
                       name, version);
        }
    }
}
