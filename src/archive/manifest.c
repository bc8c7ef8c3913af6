#include "archive/manifest.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "archive/names.h"
#include "archive/runner.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/json_load.h"
#include "base/log.h"
#include "base/notes.h"
#include "base/text.h"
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
        if (td_names_match(listing.names[i], name))
            *path = td_format("%s/%s", dir, listing.names[i]);
    td_listing_fini(&listing);
    return true;
}

static bool is_content(const char *name) {
    return !td_is_desktop_litter(name);
}

static bool is_manifest_folder(const char *name) {
    return td_str_is_i(td_str_of(name), "MAR-INF") || td_str_is_i(td_str_of(name), "WAR-INF");
}

/* A new string: the folder that is all that `dir` holds, or NULL. */
static char *lone_folder(const char *dir) {
    char *name = td_only_entry(dir, is_content);
    char *inner = name && !is_manifest_folder(name) ? td_format("%s/%s", dir, name) : NULL;
    free(name);
    if (inner && td_is_dir(inner)) return inner;
    free(inner);
    return NULL;
}

void td_enter_wrapper(char **dir) {
    char *inner = lone_folder(*dir);
    if (!inner) return;
    /* Windows unpacks m.zip to m/m, and that gets zipped again. Only a manifest tells the second
     * folder from a package of the model's own. */
    char *innermost = lone_folder(inner);
    char *manifest = innermost ? td_only_entry(innermost, is_manifest_folder) : NULL;
    free(*dir);
    *dir = manifest ? innermost : inner;
    free(manifest ? inner : innermost);
    free(manifest);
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
    td_str text = td_text_trim(td_str_of(json_string_value(value)));
    return text.len ? td_str_dup(text) : NULL;
}

/* Messages name a file as its author knows it, not by where it was unpacked. */
static bool read_text(const char *path, const char *name, td_buf *text, td_error *err) {
    return (td_read_file(path, TD_MAX_TEXT_FILE_BYTES, text, err) &&
            td_text_decode(text, name, err)) ||
           td_fail(err, TD_INVALID_MODEL, "%s", err->message);
}

static bool parse_config(td_package *p, td_str text, const char *name, td_error *err) {
    td_buf notes = {0};
    json_t *config = td_yaml_parse_noting(text, &notes, err);
    bool ok = json_is_object(config) || json_is_null(config);
    td_str lines = td_buf_str(&notes), first = td_str_cut(&lines, '\n');
    if (!config) {
        td_fail(err, TD_INVALID_MODEL, "%s: %s", name, err->message);
    } else if (!ok) {
        td_fail(err, TD_INVALID_MODEL, "%s must be a map, with lines such as 'batchSize: 8'%s%.*s",
                name, first.len ? "; " : "", TD_STR_ARG(first));
    } else {
        char *whose = td_format("%s%s%s", name, p->name ? " of " : "", p->name ? p->name : "");
        td_notes_log(&notes, whose);
        free(whose);
    }
    json_object_update(p->config, config);
    json_decref(config);
    td_buf_fini(&notes);
    return ok;
}

static bool read_config(td_package *p, const char *name, td_error *err) {
    char *path = NULL;
    if (!td_find_entry(p->dir, name, &path, err)) return false;
    if (!path) path = td_package_path(p, name);
    td_buf text = {0};
    bool ok =
        td_is_file(path) ||
        td_fail(err, TD_INVALID_MODEL, "the manifest names the configFile %s, which is missing%s",
                name, td_hidden_suffix_hint(path));
    ok = ok && read_text(path, name, &text, err) && parse_config(p, td_buf_str(&text), name, err);
    td_buf_fini(&text);
    free(path);
    return ok;
}

/* A key in another letter case would be passed over, here and by handlers. */
static void respell_keys(json_t *object) {
    static const char *const keys[] = {
        "runtime",      "model",          "modelName",        "modelVersion",
        "handler",      "serializedFile", "modelFile",        "workflow",
        "workflowName", "specFile",       "requirementsFile", "configFile"};
    for (size_t i = 0; i < TD_COUNT(keys); i++) {
        const char *key = NULL;
        json_t *value = NULL, *found = NULL;
        json_object_foreach(object, key, value) {
            if (td_str_is_i(td_text_trim(td_str_of(key)), keys[i])) found = value;
        }
        if (found && !json_object_get(object, keys[i])) json_object_set(object, keys[i], found);
    }
}

/* As a number, the version 1.10 is 1.1. */
static void keep_version_text(json_t *manifest, td_str text) {
    json_t *model = json_object_get(manifest, "model");
    const json_t *version = json_object_get(model, "modelVersion");
    td_str typed = td_json_skim(td_json_skim(text, "model"), "modelVersion");
    if (!json_is_real(version) || !typed.len) return;
    char *read = real_text(json_real_value(version));
    if (!td_str_is(typed, read)) json_object_set_new(model, "modelVersion", td_json_str(typed));
    free(read);
}

static bool parse_manifest(const char *path, json_t **manifest, td_error *err) {
    static const char name[] = "MANIFEST.json";
    td_buf text = {0};
    bool ok = read_text(path, name, &text, err);
    if (ok) *manifest = td_json_load_named(td_buf_str(&text), 0, path, err);
    if (ok && !*manifest) {
        ok = td_fail(err, TD_INVALID_MODEL, "Failed to parse signature.json. %s, %s", name,
                     err->message);
    } else if (ok && !json_is_object(*manifest)) {
        ok = td_fail(err, TD_INVALID_MODEL,
                     "Failed to parse signature.json. %s must hold an object", name);
    } else if (ok) {
        respell_keys(*manifest);
        respell_keys(json_object_get(*manifest, "model"));
        respell_keys(json_object_get(*manifest, "workflow"));
        keep_version_text(*manifest, td_buf_str(&text));
    }
    td_buf_fini(&text);
    return ok;
}

bool td_manifest_read_usual_config(td_package *p, const char *shown, td_error *err) {
    static const char name[] = "model-config.yaml";
    char *path = NULL;
    bool ok = td_find_entry(p->dir, name, &path, err);
    /* TorchServe reads no YAML that a manifest does not name, so a handler's folder gets none. */
    if (path && td_holds_python(p->dir)) {
        td_log(TD_WARN,
               "%s in %s is not read: beside Python files it must be the configFile of "
               "MAR-INF/MANIFEST.json, which 'torchd archive --config-file' writes",
               name, shown);
    } else if (path) {
        ok = read_config(p, name, err);
    }
    free(path);
    return ok;
}

static bool is_manifest_like(const char *name) {
    return td_str_starts_i(td_str_of(name), "MANIFEST.json");
}

/* A model may well have no manifest, and would then be served without what this one says. */
static void warn_of_stray_manifest(const char *dir, const char *folder_name) {
    char *name = td_only_entry(dir, is_manifest_like);
    if (name)
        td_log(TD_WARN, "%s/%s is not read: a manifest must be %s/MANIFEST.json", dir, name,
               folder_name);
    free(name);
}

bool td_manifest_load(const char *dir, const char *folder_name, json_t **manifest, td_error *err) {
    char *folder = NULL, *path = NULL;
    bool ok = td_find_entry(dir, folder_name, &folder, err) &&
              (!folder || td_find_entry(folder, "MANIFEST.json", &path, err)) &&
              (!path || parse_manifest(path, manifest, err));
    if (ok && !path) warn_of_stray_manifest(folder ? folder : dir, folder_name);
    free(folder);
    free(path);
    return ok;
}

/* On Windows or macOS, a name finds its file in any letter case and form of accents. Handlers open
 * these files by the manifest's word, so the manifest is what must change. */
static void respell_file(const char *dir, json_t *model, const char *key) {
    char *text = td_manifest_text(model, key);
    if (!text) return;
    char *as_typed = td_format("%s/%s", dir, td_str_of(td_json_get_text(model, key)).ptr);
    char *plain = td_plain_name(text), *path = NULL;
    td_error unreadable;
    if (!td_is_file(as_typed) && td_find_entry(dir, plain, &path, &unreadable) && path &&
        td_is_file(path))
        json_object_set_new(model, key, td_json_text(path + strlen(dir) + 1));
    free(path);
    free(plain);
    free(as_typed);
    free(text);
}

bool td_manifest_read(td_package *p, td_error *err) {
    static const char *const file_keys[] = {"handler", "serializedFile", "modelFile",
                                            "requirementsFile", "configFile"};
    if (!td_manifest_load(p->dir, "MAR-INF", &p->manifest, err)) return false;

    json_t *model = json_object_get(p->manifest, "model");
    for (size_t i = 0; i < TD_COUNT(file_keys); i++) respell_file(p->dir, model, file_keys[i]);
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
