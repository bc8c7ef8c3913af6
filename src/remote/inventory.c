#include "remote/inventory.h"

#include <stdlib.h>

#include "base/json.h"
#include "remote/explain.h"

enum { MAX_PAGES = 1000 }; /* of 100 models */

/* A new reference to an array of objects, or NULL. */
static json_t *describe(td_session *s, const char *name, const char *rest, td_error *err) {
    char *escaped = td_url_segment(name), *path = td_format("/models/%s%s", escaped, rest);
    json_t *doc = td_session_get_json(s, path, err);
    free(path);
    free(escaped);
    if (!doc || json_is_array(doc)) return doc;
    json_decref(doc);
    td_explain_wrong_api(s->target, err);
    return NULL;
}

static bool add_model(td_session *s, const char *name, json_t *versions, td_error *err) {
    json_t *all = describe(s, name, "/all", err), *version = NULL;
    json_t *chosen = json_array_size(all) > 1 ? describe(s, name, "", err) : json_incref(all);
    const json_t *number = json_object_get(json_array_get(chosen, 0), "modelVersion");
    size_t i = 0;
    json_array_foreach(chosen ? all : NULL, i, version) {
        json_object_set_new(
            version, "defaultVersion",
            json_boolean(json_equal(json_object_get(version, "modelVersion"), number)));
        json_array_append(versions, version);
    }
    bool ok = chosen != NULL;
    json_decref(chosen);
    json_decref(all);
    return ok;
}

/* `seen` has the names so far: the pages shift when a model is registered meanwhile. */
static bool add_page(td_session *s, const json_t *page, json_t *seen, json_t *versions,
                     td_error *err) {
    const json_t *models = json_object_get(page, "models"), *model = NULL;
    if (!json_is_array(models)) return td_explain_wrong_api(s->target, err);
    size_t i = 0;
    json_array_foreach(models, i, model) {
        const char *name = td_json_get_text(model, "modelName");
        if (!name || json_object_get(seen, name)) continue;
        json_object_set_new(seen, name, json_true());
        /* It may have been unregistered since. */
        if (!add_model(s, name, versions, err) && err->code != TD_NO_MODEL) return false;
    }
    return true;
}

/* The list leaves out what could not even be registered. Only the console's route has that, and a
 * server may lack it. */
static void add_failures(td_session *s, json_t *versions) {
    td_error ignored;
    json_t *state = td_session_get_json(s, "/console/state", &ignored), *failure = NULL;
    size_t i = 0;
    json_array_foreach(json_object_get(state, "failures"), i, failure) {
        json_array_append_new(
            versions, json_pack("{sO ss sO sb}", "modelName", json_object_get(failure, "name"),
                                "state", "FAILED", "error", json_object_get(failure, "error"),
                                "defaultVersion", false));
    }
    json_decref(state);
}

bool td_inventory_fetch(td_session *s, const char *name, json_t *versions, td_error *err) {
    if (name) return add_model(s, name, versions, err);
    json_t *seen = json_object();
    char *path = td_strdup("/models");
    bool ok = true;
    for (unsigned pages = 1; ok && path; pages++) {
        json_t *page = td_session_get_json(s, path, err);
        ok = page && add_page(s, page, seen, versions, err);
        char *token = td_url_segment(td_str_of(td_json_get_text(page, "nextPageToken")).ptr);
        free(path);
        path = *token ? td_format("/models?next_page_token=%s", token) : NULL;
        if (ok && path && pages == MAX_PAGES)
            ok = td_fail(err, TD_TOO_LARGE, "the server's list has over %d pages", MAX_PAGES);
        free(token);
        json_decref(page);
    }
    if (ok) add_failures(s, versions);
    free(path);
    json_decref(seen);
    return ok;
}
