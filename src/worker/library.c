#include "worker/library.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/json.h"
#include "worker/site.h"

enum { MODE = RTLD_NOW | RTLD_LOCAL };

static void *open_path(const char *path, td_error *err) {
    void *handle = dlopen(path, MODE);
    if (!handle) td_fail(err, TD_INVALID_MODEL, "cannot load a library: %s", dlerror());
    return handle;
}

/* The highest version of `file` in `folder`, or NULL. */
static const char *newest(td_arena *arena, const char *folder, const char *file) {
    char *pattern = td_format("%s*", file);
    const char *last = NULL;
    for (const char **at = td_paths_matching(arena, folder, pattern); *at; at++) last = *at;
    free(pattern);
    return last;
}

static void *open_setting(const char *path, const td_plugin_library *library, td_error *err) {
    td_arena arena = {0};
    const char *file = td_is_dir(path) ? newest(&arena, path, library->file) : path;
    if (!file) td_fail(err, TD_INVALID_MODEL, "%s holds no %s", path, library->file);
    void *handle = file ? open_path(file, err) : NULL;
    if (!handle) td_error_prefix(err, "the setting %s: ", library->setting);
    td_arena_fini(&arena);
    return handle;
}

static const char *find_in_sites(td_sites *sites, const td_plugin_library *library) {
    const char *found = NULL;
    for (size_t i = 0; !found && i < sites->count; i++) {
        char *folder = td_format("%s/%s", sites->folders[i], library->folder);
        found = newest(&sites->arena, folder, library->file);
        free(folder);
    }
    return found;
}

/* The advice comes first, because a long list of folders is cut. */
static void explain_absence(const td_worker_config *config, const td_plugin_library *library,
                            const td_sites *sites, td_error *err) {
    td_buf text = {0};
    td_buf_printf(&text, "found no %s. Run `pip install %s`", library->file, library->package);
    if (*config->python) td_buf_printf(&text, " in the environment of %s", config->python);
    if (library->setting) td_buf_printf(&text, ", or set %s to its path", library->setting);
    td_buf_printf(&text, ". Looked in the system's library folders");
    for (size_t i = 0; i < sites->count; i++)
        td_buf_printf(&text, ", %s/%s", sites->folders[i], library->folder);
    td_fail(err, TD_INVALID_MODEL, "%s", td_buf_cstr(&text));
    td_buf_fini(&text);
}

void *td_library_open(const td_worker_config *config, const td_plugin_library *library,
                      td_error *err) {
    const char *chosen = td_json_get_text(config->settings, library->setting);
    if (chosen && *chosen) return open_setting(chosen, library, err);

    td_sites sites = {0};
    td_sites_add_interpreter(&sites, config->python);
    for (size_t i = 0; i < json_array_size(config->environments); i++) {
        const char *prefix = json_string_value(json_array_get(config->environments, i));
        if (prefix && *prefix) td_sites_add_prefix(&sites, prefix);
    }
    const char *found = find_in_sites(&sites, library);
    void *handle = NULL;
    if (found) {
        handle = open_path(found, err);
    } else {
        if (library->soname) handle = dlopen(library->soname, MODE);
        if (!handle) handle = dlopen(library->file, MODE);
        if (!handle) explain_absence(config, library, &sites, err);
    }
    td_sites_fini(&sites);
    return handle;
}
