#include "archive/war.h"

#include <stdlib.h>

#include "archive/manifest.h"
#include "archive/names.h"
#include "base/fs.h"
#include "base/url.h"

bool td_is_war(const char *location) {
    size_t bytes = td_is_url(location) ? strcspn(location, "?#") : strlen(location);
    return td_str_ends_i((td_str){location, bytes}, ".war");
}

/* `*path` stays NULL if the manifest names none. */
static bool find_named(const td_war *war, const json_t *workflow, const char *key, char **path,
                       td_error *err) {
    char *text = td_manifest_text(workflow, key);
    if (!text) return true;
    /* The archiver drops folders, and so nothing leads out of the archive. */
    char *plain = td_plain_name(text), *name = td_str_dup(td_base_name(plain));
    bool ok = td_find_entry(war->dir, name, path, err) &&
              ((*path && td_is_file(*path)) ||
               td_fail(err, TD_INVALID_MODEL, "The manifest names the %s %s, which is missing", key,
                       text));
    free(name);
    free(plain);
    free(text);
    return ok;
}

static bool read_manifest(td_war *war, td_error *err) {
    json_t *manifest = NULL;
    char *handler = NULL;
    bool ok = td_manifest_load(war->dir, "WAR-INF", &manifest, err) &&
              (manifest || td_fail(err, TD_INVALID_MODEL,
                                   "The archive has no WAR-INF/MANIFEST.json; pack a workflow with "
                                   "torch-workflow-archiver"));
    const json_t *workflow = json_object_get(manifest, "workflow");
    ok = ok && find_named(war, workflow, "specFile", &war->spec_path, err) &&
         find_named(war, workflow, "handler", &handler, err) &&
         (war->spec_path ||
          td_fail(err, TD_INVALID_MODEL, "The manifest needs a specFile under workflow"));
    war->name = td_manifest_text(workflow, "workflowName");
    if (handler) war->handler = td_str_dup(td_base_name(handler));
    free(handler);
    json_decref(manifest);
    return ok;
}

bool td_war_open(td_war *war, const char *path, const char *scratch, const td_unpack_limits *limits,
                 td_error *err) {
    *war = (td_war){0};
    if (td_is_dir(path))
        return td_fail(err, TD_INVALID_MODEL,
                       "%s is a folder; pack a workflow with torch-workflow-archiver", path);
    if (!td_scratch_make(&war->unpacked, scratch, err)) return false;
    war->dir = td_strdup(war->unpacked.path);
    if (!td_unpack(path, war->dir, limits, err)) return false;
    td_enter_wrapper(&war->dir);
    return read_manifest(war, err);
}

void td_war_fini(td_war *war) {
    td_scratch_remove(&war->unpacked);
    char *texts[] = {war->dir, war->name, war->spec_path, war->handler};
    for (size_t i = 0; i < TD_COUNT(texts); i++) free(texts[i]);
    *war = (td_war){0};
}
