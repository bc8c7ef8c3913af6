/* The OpenAI API, as far as the server has a part in it: finding the model, and errors.
 * Workers read the requests and write the answers. */
#include "api/exchange.h"
#include "base/json_load.h"

static bool speaks_openai(const td_model *m) {
    return json_is_true(json_object_get(m->metadata, "openai"));
}

/* Until a worker has loaded, nobody knows. */
static bool may_speak_openai(const td_model *m) {
    return m->is_default && (!m->metadata || speaks_openai(m));
}

void td_openai_describe(json_t *doc, const td_model *m) {
    if (!m || !speaks_openai(m)) return;
    json_object_update_new(doc,
                           json_pack("{so ss sI ss}", "id", td_json_text(m->package.name), "object",
                                     "model", "created", (json_int_t)(m->added_wall_us / TD_SECOND),
                                     "owned_by", "torchd"));
}

/* KServe's first protocol has this path too, and reads every model's name from `models`. */
void td_route_openai_models(td_exchange *x) {
    json_t *models = json_array(), *names = json_array();
    TD_EACH(td_model, m, &x->api->registry->models, link) {
        if (!m->is_default || td_registry_hides(x->api->registry, m)) continue;
        json_array_append_new(names, td_json_text(m->package.name));
        if (!speaks_openai(m)) continue;
        json_t *entry = json_object();
        td_openai_describe(entry, m);
        json_array_append_new(models, entry);
    }
    td_answer_json(x, 200,
                   json_pack("{ss so so}", "object", "list", "data", models, "models", names));
}

/* Returns the model if there is just one. */
static td_model *list_models(const td_registry *r, td_buf *names) {
    td_model *only = NULL;
    TD_EACH(td_model, m, &r->models, link) {
        if (!may_speak_openai(m)) continue;
        only = names->len ? NULL : m;
        td_buf_printf(names, "%s%s", names->len ? ", " : "", m->package.name);
    }
    return only;
}

/* The name is only skimmed for, so a body in which it was not found may be no JSON at all. */
static void fail_unnamed(td_str body, td_error *err) {
    enum { MAX_DIAGNOSED_BYTES = 64 * 1024 };
    bool is_short = body.len <= MAX_DIAGNOSED_BYTES;
    json_t *doc = is_short ? td_json_load(body, JSON_ALLOW_NUL, err) : NULL;
    bool broken = is_short && !doc;
    td_fail(err, TD_INVALID, "The body must be a JSON object with a 'model'%s%s",
            broken ? ": " : "", broken ? err->message : "");
    json_decref(doc);
}

static td_model *find_model(td_exchange *x, td_error *err) {
    const td_registry *r = x->api->registry;
    json_t *given = td_json_skim_text(x->body, "model");
    td_str name = td_str_of(json_string_value(given));
    td_model *m = name.len ? td_registry_find(r, name, TD_STR(""), err) : NULL;
    td_buf names = {0};
    if (!m && !name.len) {
        m = list_models(r, &names);
        if (!m) fail_unnamed(x->body, err);
    } else if (!m) {
        list_models(r, &names);
    } else if (!may_speak_openai(m)) {
        td_fail(err, TD_INVALID,
                "Model \"%s\" is no language model, and has no handler with serves_openai",
                m->package.name);
        m = NULL;
        list_models(r, &names);
    }
    if (!m) {
        td_fail(err, err->code, "%s (models here: %s)", err->message,
                names.len ? td_buf_cstr(&names) : "none");
        err->tags = err->code == TD_NO_MODEL ? TD_STR("param\0model\0code\0model_not_found\0")
                                             : TD_STR("param\0model\0");
    }
    td_buf_fini(&names);
    json_decref(given);
    return m;
}

void td_route_openai(td_exchange *x) {
    td_error err;
    const td_model *m = find_model(x, &err);
    if (!m) {
        td_answer_error(x, &err);
        return;
    }
    x->params.model = td_arena_copy(x->arena, td_str_of(m->package.name));
    x->params.rest = td_str_of(x->route->path + 1);
    td_route_json(x);
}

json_t *td_openai_error(const td_error *err, unsigned status) {
    const char *type = status == 429   ? "rate_limit_error"
                       : status >= 500 ? "server_error"
                                       : "invalid_request_error";
    json_t *error = json_pack("{so ss sn sn}", "message", td_json_str(td_error_text(err)), "type",
                              type, "param", "code");
    td_pair tag;
    for (td_str tags = err->tags; td_wire_take_pair(&tags, &tag);)
        if (td_str_is(tag.name, "param") || td_str_is(tag.name, "code"))
            json_object_set_new(error, tag.name.ptr, td_json_str(tag.value));
    return json_pack("{so}", "error", error);
}

void td_openai_add_error_event(td_buf *event, const td_error *err) {
    json_t *doc = td_openai_error(err, 500);
    td_buf_add_str(event, TD_STR("data: "));
    td_json_write(event, doc, JSON_COMPACT);
    td_buf_add_str(event, TD_STR("\n\n"));
    json_decref(doc);
}
