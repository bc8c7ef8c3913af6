#include "archive/manifest.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "config/yaml.h"

bool td_find_entry(const char *dir, const char *name, char **path, td_error *err) {
    *path = td_format("%s/%s", dir, name);
    if (td_is_file(*path) || td_is_dir(*path)) return true;
    int cause = errno;
    free(*path);
    *path = NULL;
    if (cause == EACCES)
        return td_fail(err, TD_INTERNAL, "cannot read %s: %s", dir, strerror(cause));
    td_listing listing;
    if (!td_list_dir(dir, &listing, err)) return false;
    for (size_t i = 0; !*path && i < listing.count; i++)
        if (td_str_is_i(td_str_of(listing.names[i]), name))
            *path = td_format("%s/%s", dir, listing.names[i]);
    td_listing_fini(&listing);
    return true;
}

static bool is_content(const char *name) {
    return strcmp(name, "__MACOSX") != 0;
}

void td_enter_wrapper(char **dir) {
    char *name = td_only_entry(*dir, is_content);
    if (!name) return;
    char *inner = td_format("%s/%s", *dir, name);
    if (td_is_dir(inner) && !td_str_is_i(td_str_of(name), "MAR-INF") &&
        !td_str_is_i(td_str_of(name), "WAR-INF")) {
        free(*dir);
        *dir = td_strdup(inner);
    }
    free(inner);
    free(name);
}

static char *real_text(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    return td_format("%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

/* A version is often written unquoted. */
char *td_manifest_text(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (json_is_integer(value)) return td_format("%lld", (long long)json_integer_value(value));
    if (json_is_real(value)) return real_text(json_real_value(value));
    td_str text = td_str_trim(td_str_of(json_string_value(value)));
    return text.len ? td_str_dup(text) : NULL;
}

static bool read_config(td_package *p, const char *name, td_error *err) {
    char *path = NULL;
    if (!td_find_entry(p->dir, name, &path, err)) return false;
    if (!path || !td_is_file(path)) {
        free(path);
        return td_fail(err, TD_INVALID_MODEL,
                       "the manifest names the configFile %s, which is missing", name);
    }
    td_buf text = {0};
    json_t *config = td_read_text(path, &text, err) ? td_yaml_parse(td_buf_str(&text), err) : NULL;
    bool ok = json_is_object(config) || json_is_null(config);
    if (!config) {
        td_fail(err, TD_INVALID_MODEL, "%s: %s", name, err->message);
    } else if (!ok) {
        td_fail(err, TD_INVALID_MODEL, "%s must be a map, with lines such as 'batchSize: 8'", name);
    }
    json_object_update(p->config, config);
    json_decref(config);
    td_buf_fini(&text);
    free(path);
    return ok;
}

static bool parse_manifest(const char *path, json_t **manifest, td_error *err) {
    td_buf text = {0};
    json_error_t syntax;
    bool ok = td_read_text(path, &text, err);
    if (ok) *manifest = json_loadb(td_buf_str(&text).ptr, text.len, 0, &syntax);
    td_buf_fini(&text);
    if (ok && !*manifest)
        return td_fail(err, TD_INVALID_MODEL,
                       "Failed to parse signature.json. MANIFEST.json, line %d: %s", syntax.line,
                       syntax.text);
    if (ok && !json_is_object(*manifest))
        return td_fail(err, TD_INVALID_MODEL,
                       "Failed to parse signature.json. MANIFEST.json must hold an object");
    return ok;
}

bool td_manifest_read_usual_config(td_package *p, td_error *err) {
    static const char name[] = "model-config.yaml";
    char *path = NULL;
    bool ok = td_find_entry(p->dir, name, &path, err) && (!path || read_config(p, name, err));
    free(path);
    return ok;
}

bool td_manifest_load(const char *dir, const char *folder_name, json_t **manifest, td_error *err) {
    char *folder = NULL, *path = NULL;
    bool ok = td_find_entry(dir, folder_name, &folder, err) &&
              (!folder || td_find_entry(folder, "MANIFEST.json", &path, err)) &&
              (!path || parse_manifest(path, manifest, err));
    free(folder);
    free(path);
    return ok;
}

bool td_manifest_read(td_package *p, td_error *err) {
    if (!td_manifest_load(p->dir, "MAR-INF", &p->manifest, err)) return false;

    const json_t *model = json_object_get(p->manifest, "model");
    p->runtime = td_manifest_text(p->manifest, "runtime");
    p->name = td_manifest_text(model, "modelName");
    p->version = td_manifest_text(model, "modelVersion");
    p->handler = td_manifest_text(model, "handler");
    p->model_file = td_manifest_text(model, "serializedFile");
    p->requirements = td_manifest_text(model, "requirementsFile");

    char *config_name = td_manifest_text(model, "configFile");
    bool ok = !config_name || read_config(p, config_name, err);
    free(config_name);
    return ok;
}
