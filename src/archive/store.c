#include "archive/store.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_model_path(const char *path) {
    return td_is_file(path) || td_is_dir(path);
}

/* As in TorchServe, only the last component counts: /elsewhere/x.mar means the store's x.mar. */
static char *find_in_store(const char *store, const char *location) {
    td_str base = td_base_name(location);
    if (!*store || base.len == 0 || td_str_is(base, ".") || td_str_is(base, "..")) return NULL;
    char *path = td_format("%s/%.*s", store, TD_STR_ARG(base));
    if (is_model_path(path)) return path;
    free(path);
    return NULL;
}

static bool check_location(const char *location, bool trusted, td_error *err) {
    if (!*location) return td_fail(err, TD_NO_MODEL, "empty url");
    if (!trusted && strstr(location, ".."))
        return td_fail(err, TD_NO_MODEL, "Relative path is not allowed in url: %s", location);
    return true;
}

char *td_store_find(const char *store, const char *location, bool trusted, td_error *err) {
    if (!check_location(location, trusted, err)) return NULL;
    bool exists = is_model_path(location) && (trusted || (*store && td_dir_holds(store, location)));
    if (exists && strchr(location, '/')) return td_strdup(location);
    char *path = find_in_store(store, location);
    if (path) return path;
    if (exists) return td_strdup(location);

    if (trusted) {
        td_fail(err, TD_NO_MODEL, "Model not found at: %s (%s%s%s)", location,
                access(location, F_OK) == 0 ? "it is no file or folder" : strerror(errno),
                *store ? ", nor is it in " : "", store);
    } else if (*store) {
        td_fail(err, TD_NO_MODEL, "Model not found at: %s", location);
    } else {
        td_fail(err, TD_NO_MODEL,
                "Model not found at: %s. Only models in the store can be registered; start the "
                "server with --model-store",
                location);
    }
    return NULL;
}

bool td_store_list(const char *store, td_listing *models, td_error *err) {
    if (!td_list_dir(store, models, err)) return false;
    size_t kept = 0;
    for (size_t i = 0; i < models->count; i++) {
        td_str name = td_str_of(models->names[i]);
        char *path = td_format("%s/%s", store, name.ptr);
        /* A store is often the root of a volume. */
        bool is_folder = td_is_dir(path) && !td_str_is(name, "lost+found");
        if (is_folder || td_str_ends_i(name, ".mar") || td_str_ends_i(name, ".tar.gz") ||
            td_str_ends_i(name, ".model")) {
            models->names[kept++] = models->names[i];
        } else {
            free(models->names[i]);
        }
        free(path);
    }
    models->count = kept;
    return true;
}
