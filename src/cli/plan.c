/* What the operator asks for now beats what an earlier run recorded. But a start script passes the
 * same --models every time, and counts on the snapshot for what was registered since. So input that
 * is unchanged is joined with the snapshot, and changed input replaces it. */
#include "cli/plan.h"

#include <stdlib.h>
#include <unistd.h>

#include "archive/lone.h"
#include "archive/store.h"
#include "base/arena.h"
#include "base/json.h"
#include "base/log.h"
#include "base/url.h"
#include "config/snapshot.h"
#include "config/sources.h"

typedef struct {
    const char *location, *name, *handler;
    bool restored;
} named_model;

typedef struct {
    const td_settings *settings;
    td_plan_visitor *visit;
    void *data;
    td_arena strings;
    named_model *named;
    size_t named_count;
    bool automatic;                   /* the entries are those of the snapshot that was found */
    json_t *models_now, *models_then; /* the `models` setting, and that snapshot's */
    json_t *given;                    /* the models of a hand-written `model_snapshot` */
} planner;

static char *keep(planner *p, td_str text) {
    return (char *)td_arena_copy(&p->strings, text).ptr;
}

static void add_named(planner *p, named_model model) {
    p->named = td_realloc(p->named, (p->named_count + 1) * sizeof *p->named);
    p->named[p->named_count++] = model;
}

/* NAME=LOCATION, unless the '=' belongs to a path or a URL. */
static void add_entry(planner *p, td_str entry) {
    char *text = keep(p, entry), *equals = strchr(text, '=');
    named_model model = {.location = text};
    if (equals && equals < text + strcspn(text, "/:") && access(text, F_OK) != 0) {
        *equals = '\0';
        model.name = text;
        model.location = text = equals + 1;
    }
    /* file.py:NAME picks a function or a class. */
    char *colon = strrchr(text, ':');
    if (colon && td_str_ends_i((td_str){text, (size_t)(colon - text)}, ".py")) {
        model.handler = keep(p, td_base_name(text));
        *colon = '\0';
    }
    /* A default handler is for folders, whatever they hold. */
    bool may_be_folder = strchr(text, '/') && !*td_text(p->settings, TD_S_DEFAULT_HANDLER);
    char *archive = may_be_folder ? td_lone_archive(text) : NULL;
    if (archive) model.location = keep(p, td_str_of(archive));
    free(archive);
    add_named(p, model);
}

static void apply_model_name(planner *p) {
    const char *name = td_text(p->settings, TD_S_MODEL_NAME);
    if (!*name) return;
    if (p->named_count == 1 && !p->named->name) {
        p->named->name = name;
    } else {
        td_log(TD_WARN, "--model_name is ignored: it is for one model that is given with no name");
    }
}

/* A file manager adds .zip to the name that it is given, and then hides it. */
static void warn_of_zips(const char *store) {
    td_listing files;
    td_error ignored;
    td_list_dir(store, &files, &ignored);
    for (size_t i = 0; i < files.count; i++)
        if (td_str_ends_i(td_str_of(files.names[i]), ".zip"))
            td_log(TD_WARN, "%s in the model store is not loaded: a model's name must end in .mar",
                   files.names[i]);
    td_listing_fini(&files);
}

static bool add_store(planner *p, td_error *err) {
    const char *store = td_text(p->settings, TD_S_MODEL_STORE);
    td_listing models;
    if (!*store) return td_fail(err, TD_INVALID, "--models all needs --model-store");
    if (!td_store_list(store, &models, err)) return false;
    warn_of_zips(store);
    if (models.count == 0) td_log(TD_WARN, "The model store %s holds no models", store);
    for (size_t i = 0; i < models.count; i++)
        add_named(p, (named_model){.location = keep(p, td_str_of(models.names[i]))});
    td_listing_fini(&models);
    return true;
}

static bool add_load_models(planner *p, td_error *err) {
    td_str list = td_str_of(td_text(p->settings, TD_S_LOAD_MODELS));
    if (td_str_is_i(list, "all")) return add_store(p, err);
    if (td_str_is_i(list, "standalone")) return true; /* TorchServe's manual has that for "none" */
    while (list.len) {
        td_str entry = td_str_trim(td_str_cut(&list, ','));
        if (entry.len) add_entry(p, entry);
    }
    return true;
}

static bool is_set(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_true(value) || td_str_is_i(td_str_of(json_string_value(value)), "true");
}

static bool came_from(const json_t *entry, const char *location) {
    const json_t *extras = json_object_get(entry, TD_SNAPSHOT_EXTRAS);
    const char *url = td_json_get_text(extras, "url");
    char *shown = td_hide_url_secrets(location);
    if (!url && td_is_url(shown)) shown[strcspn(shown, "?")] = '\0';
    /* A client may have registered the same archive again, under a name of its own. */
    bool same = url ? !is_set(extras, "byApi") && strcmp(url, shown) == 0
                    : td_str_is(td_base_name(shown), td_json_get_text(entry, "marName"));
    free(shown);
    return same;
}

/* The named model that this entry came from, if any. */
static named_model *find_named(planner *p, const char *name, const json_t *entry) {
    named_model *nameless = NULL;
    for (named_model *m = p->named; m < p->named + p->named_count; m++) {
        if (m->restored || !came_from(entry, m->location)) continue;
        if (m->name && strcmp(m->name, name) == 0) return m;
        if (!m->name && !nameless) nameless = m;
    }
    return nameless;
}

/* `all` also lists what clients registered from the store, or downloaded into it. */
static void cover_store_file(planner *p, const json_t *entry) {
    td_str file = td_str_of(td_json_get_text(entry, "marName"));
    for (named_model *m = p->named; m < p->named + p->named_count; m++)
        m->restored |= !m->name && td_str_is(file, m->location);
}

static bool read_count(const json_t *entry, const char *key, unsigned *count) {
    const json_t *value = json_object_get(entry, key);
    int64_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    td_str_to_int(td_str_of(json_string_value(value)), &number);
    if (number < 0 || number > td_setting_rows[TD_S_WORKERS].max) return false;
    *count = (unsigned)number;
    return true;
}

/* Whether the operator has set this for the model since the snapshot, or over a hand-written one.
 */
static bool is_overruled(const planner *p, td_setting id, const char *name, const char *version) {
    const td_settings *s = p->settings;
    if (td_source_of(s, id) == TD_FROM_FLAG && (!p->automatic || td_snapshot_outdated(s, id)))
        return true;
    const char *key = td_setting_rows[id].yaml;
    json_t *now =
        json_object_get(json_object_get(json_object_get(p->models_now, name), version), key);
    json_t *then =
        json_object_get(json_object_get(json_object_get(p->models_then, name), version), key);
    return p->automatic && now && !json_equal(now, then);
}

static void restore_settings(const planner *p, td_settings *s, const char *name, td_restored *r) {
    static const char *const not_settings[] = {"defaultVersion", "marName", "minWorkers",
                                               "maxWorkers", TD_SNAPSHOT_EXTRAS};
    json_t *extras = json_object_get(r->entry, TD_SNAPSHOT_EXTRAS);
    char *where = td_format("model_snapshot for %s", name);
    td_settings_read_model(s, json_object_get(extras, "settings"), TD_FROM_RESTORED, where);
    /* In one of ours TorchServe's fields are only a record, unless the operator names the file. */
    bool literal = !extras || !p->automatic;
    json_t *rest = json_copy(r->entry);
    for (size_t i = 0; i < TD_COUNT(not_settings); i++) json_object_del(rest, not_settings[i]);
    if (literal) td_settings_read_model(s, rest, TD_FROM_RESTORED, where);
    json_decref(rest);

    if (literal || is_set(extras, "scaled")) {
        r->scaled = read_count(r->entry, "minWorkers", &r->min_workers);
        if (!r->scaled && json_object_get(r->entry, "minWorkers"))
            td_log(TD_WARN, "minWorkers in %s is ignored: expected a number of workers", where);
        read_count(r->entry, "maxWorkers", &r->max_workers);
    }
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        bool restored = id == TD_S_WORKERS ? r->scaled : td_source_of(s, id) == TD_FROM_RESTORED;
        if (!restored || !is_overruled(p, id, name, r->version)) continue;
        td_log(TD_INFO, "%s in %s gives way to %s", td_setting_rows[id].yaml, where,
               td_source_of(p->settings, id) == TD_FROM_FLAG ? td_setting_rows[id].flag
                                                             : "the changed models setting");
        td_settings_revert(s, id, p->settings);
        r->scaled &= id != TD_S_WORKERS;
    }
    free(where);
}

/* The name of the file in the store that may be this entry's download; or NULL. */
static const char *stored_copy(const planner *p, const json_t *entry) {
    const json_t *extras = json_object_get(entry, TD_SNAPSHOT_EXTRAS);
    const char *file = td_json_get_text(entry, "marName");
    if (!file || (extras && !is_set(extras, "downloaded"))) return NULL;
    char *path = td_format("%s/%s", td_text(p->settings, TD_S_MODEL_STORE), file);
    bool kept = td_is_file(path);
    free(path);
    return kept ? file : NULL;
}

/* A download is taken from the store: its URL may have expired, or lost its signature here. */
static const char *restored_location(const planner *p, const json_t *entry) {
    const char *url = td_json_get_text(json_object_get(entry, TD_SNAPSHOT_EXTRAS), "url");
    return url && !stored_copy(p, entry) ? url : td_json_get_text(entry, "marName");
}

static void restore(planner *p, const char *name, const char *version, json_t *entry) {
    const json_t *extras = json_object_get(entry, TD_SNAPSHOT_EXTRAS);
    json_t *given = json_object_get(json_object_get(p->given, name), version);
    if (given && !extras) entry = given; /* it has never loaded, and its copy lacks secrets */
    named_model *named = find_named(p, name, entry);
    if (named) named->restored = true;
    td_settings settings;
    td_settings_copy(&settings, p->settings);
    td_load_args args = {
        .location = named ? named->location : restored_location(p, entry),
        .name = named && extras ? named->name : name, /* its archive may have been replaced */
        .handler = td_json_get_text(extras, "handler"),
        .runtime = td_json_get_text(extras, "runtime"),
        .settings = &settings,
        .sign = is_set(extras, "s3SseKms"),
        .at_startup = true,
        .restored = {.entry = entry,
                     .name = name,
                     .version = version,
                     .url = named ? NULL : td_json_get_text(extras, "url"),
                     .copy = stored_copy(p, entry),
                     .by_api = is_set(extras, "byApi"),
                     .only_there = !named,
                     .dispensable = p->automatic && !named && !given},
    };
    restore_settings(p, &settings, name, &args.restored);
    if (args.location) p->visit(p->data, &args);
    td_settings_fini(&settings);
}

/* Default versions first, as the first version of a name becomes its default. */
static bool restore_all(planner *p, const char *model_snapshot, td_error *err) {
    json_t *models = td_snapshot_models(model_snapshot, err), *versions = NULL, *entry = NULL;
    const char *name = NULL, *version = NULL;
    bool ok = models != NULL;
    for (int defaults = 1; defaults >= 0; defaults--) {
        json_object_foreach(models, name, versions) {
            json_object_foreach(versions, version, entry) {
                if (is_set(entry, "defaultVersion") != defaults) continue;
                if (restored_location(p, entry)) {
                    restore(p, name, version, entry);
                } else if (p->automatic) {
                    td_log(TD_WARN, "%s in the snapshot is skipped: it has no marName", name);
                } else {
                    ok = td_fail(err, TD_INVALID, "model_snapshot: %s version %s has no marName",
                                 name, version);
                }
            }
        }
    }
    json_object_foreach(models, name, versions) {
        json_object_foreach(versions, version, entry) {
            if (td_str_is_i(td_str_of(td_text(p->settings, TD_S_LOAD_MODELS)), "all"))
                cover_store_file(p, entry);
        }
    }
    json_decref(models);
    return ok;
}

static void say_who_wins(const td_settings *s, td_setting winner, const char *loser) {
    char *source = td_setting_origin(s, winner);
    td_log(TD_WARN, "%s from %s wins over %s", td_setting_rows[winner].key, source, loser);
    free(source);
}

/* The setting that names the start-up models now: load_models, model_snapshot or neither. */
static td_setting choose_input(const td_settings *s) {
    bool has_list =
        *td_text(s, TD_S_LOAD_MODELS) && td_source_of(s, TD_S_LOAD_MODELS) > TD_FROM_SNAPSHOT;
    if (!*td_text(s, TD_S_MODEL_SNAPSHOT)) return has_list ? TD_S_LOAD_MODELS : TD_SETTING_COUNT;
    if (!has_list) return TD_S_MODEL_SNAPSHOT;
    bool list_wins = td_source_of(s, TD_S_LOAD_MODELS) > td_source_of(s, TD_S_MODEL_SNAPSHOT);
    td_setting winner = list_wins ? TD_S_LOAD_MODELS : TD_S_MODEL_SNAPSHOT;
    say_who_wins(s, winner, list_wins ? "model_snapshot" : "load_models");
    return winner;
}

static bool plan(planner *p, char *const *models, size_t count, td_error *err) {
    const td_settings *s = p->settings;
    td_setting input = choose_input(s);
    p->automatic = s->snapshot.path != NULL;
    if (p->automatic && input != TD_SETTING_COUNT && td_snapshot_outdated(s, input)) {
        say_who_wins(s, input, "the snapshot, whose models are not restored");
        p->automatic = false;
    }
    if (input == TD_S_LOAD_MODELS && !add_load_models(p, err)) return false;
    for (size_t i = 0; i < count; i++) add_entry(p, td_str_of(models[i]));
    apply_model_name(p);

    if (p->automatic) {
        const char *then = td_json_get_text(s->snapshot.entries, "models");
        p->models_then = then ? td_lenient_json(then, err) : NULL;
        if (input == TD_S_MODEL_SNAPSHOT) p->given = td_snapshot_models(td_text(s, input), err);
        if (!restore_all(p, td_json_get_text(s->snapshot.entries, "model_snapshot"), err))
            return false;
    } else if (input == TD_S_MODEL_SNAPSHOT && !restore_all(p, td_text(s, input), err)) {
        return false;
    }
    for (const named_model *m = p->named; m < p->named + p->named_count; m++) {
        if (m->restored) continue;
        p->visit(p->data, &(td_load_args){.location = m->location,
                                          .name = m->name,
                                          .handler = m->handler,
                                          .settings = s,
                                          .at_startup = true});
    }
    return true;
}

bool td_plan_models(const td_settings *s, char *const *models, size_t count, td_plan_visitor *visit,
                    void *data, td_error *err) {
    planner p = {.settings = s, .visit = visit, .data = data};
    p.named = td_calloc(1, sizeof *p.named);
    p.models_now = td_settings_models_json(s, err);
    bool ok = p.models_now && plan(&p, models, count, err);
    json_decref(p.models_now);
    json_decref(p.models_then);
    json_decref(p.given);
    td_arena_fini(&p.strings);
    free(p.named);
    return ok;
}
