#include "workflow/bundle.h"

#include <stdlib.h>

#include "archive/store.h"
#include "base/notes.h"
#include "base/url.h"
#include "model/host.h"

const char *td_workflow_store(const td_settings *s) {
    return td_text(s, *td_text(s, TD_S_WORKFLOW_STORE) ? TD_S_WORKFLOW_STORE : TD_S_MODEL_STORE);
}

static char *find_archive(const td_bundle_args *args, td_error *err) {
    const char *store = td_workflow_store(args->settings), *location = args->location;
    if (args->is_download) return td_strdup(location);
    char *path = td_store_find(store, location, args->trusted, err);
    if (path || !td_str_starts_i(td_str_of(err->message), "Model not found")) return path;
    if (args->trusted) {
        td_fail(err, TD_NO_MODEL, "Workflow not found at: %s%s%s", location,
                *store ? ", nor in " : "", store);
    } else {
        td_fail(err, TD_NO_MODEL, "Workflow not found in workflow store: %s%s", location,
                *store ? "" : ". Start the server with --workflow-store");
    }
    return NULL;
}

static bool read_spec(td_bundle *b, td_error *err) {
    td_buf text = {0};
    bool ok = td_read_text(b->war.spec_path, &text, err) &&
              td_spec_parse(&b->spec, td_buf_str(&text), err);
    td_buf_fini(&text);
    for (unsigned i = 0; ok && i < b->spec.graph.count; i++)
        if (!b->spec.nodes[i].url && !b->war.handler)
            ok = td_fail(err, TD_INVALID_MODEL,
                         "The dag's %s is not under models, so it is a function; but the manifest "
                         "names no handler",
                         b->spec.graph.names[i]);
    return ok;
}

/* The store comes first, so that a workflow means the same whoever registers it. */
static void find_models_beside(td_spec *spec, const char *path, const char *store) {
    char *folder = td_dir_name(path);
    for (td_node_spec *node = spec->nodes; node < spec->nodes + spec->graph.count; node++) {
        if (!node->url || td_is_url(node->url) || *node->url == '/') continue;
        td_error absent;
        char *stored = td_store_find(store, node->url, false, &absent);
        char *beside = td_format("%s/%s", folder, node->url);
        if (!stored && (td_is_file(beside) || td_is_dir(beside)))
            node->url = td_arena_copy(&spec->strings, td_str_of(beside)).ptr;
        free(beside);
        free(stored);
    }
    free(folder);
}

bool td_bundle_open(td_bundle *b, const td_bundle_args *args, td_error *err) {
    char *path = find_archive(args, err), *scratch = td_absolute_path(td_temp_dir());
    td_unpack_limits limits = {.max_bytes = td_number(args->settings, TD_S_MAX_UNPACKED_SIZE),
                               .max_entries = td_number(args->settings, TD_S_MAX_UNPACKED_FILES),
                               .cancelled = args->cancelled};
    bool ok = path && td_war_open(&b->war, path, scratch, &limits, err) && read_spec(b, err);
    if (ok && args->trusted && !args->is_download)
        find_models_beside(&b->spec, path, td_text(args->settings, TD_S_MODEL_STORE));
    free(scratch);
    free(path);
    return ok;
}

void td_bundle_fini(td_bundle *b) {
    td_war_fini(&b->war);
    td_spec_fini(&b->spec);
}

void td_bundle_log_ignored(const td_bundle *b, const char *url) {
    char *name = td_format("the spec of %s", url);
    td_notes_log(&b->spec.ignored, name);
    free(name);
}
