#include "workflow/spec.h"

#include <ctype.h>

#include "base/json.h"
#include "base/notes.h"
#include "config/yaml.h"

static const struct {
    const char *key;
    unsigned least, most, usual;
} settings[TD_NODE_SETTING_COUNT] = {
    [TD_NODE_MIN_WORKERS] = {"min-workers", 0, 1024, 1},
    [TD_NODE_MAX_WORKERS] = {"max-workers", 1, 1024, 1},
    [TD_NODE_BATCH_SIZE] = {"batch-size", 1, 65536, 1},
    [TD_NODE_BATCH_DELAY_MS] = {"max-batch-delay", 0, INT32_MAX, 50},
    [TD_NODE_RETRIES] = {"retry-attempts", 0, 100, 1},
    [TD_NODE_TIMEOUT_MS] = {"timeout-ms", 1, INT32_MAX, 10000},
};

static const char setting_keys[] =
    "min-workers, max-workers, batch-size, max-batch-delay, retry-attempts and timeout-ms";

/* In any letter case, and as batch-size, batch_size or batchSize. */
static bool is_key(const char *key, const char *wanted) {
    for (;; key++, wanted++) {
        key += strspn(key, "-_ ");
        wanted += *wanted == '-';
        if (tolower((unsigned char)*key) != *wanted) return false;
        if (!*key) return true;
    }
}

static td_node_setting find_setting(const char *key) {
    td_node_setting id = 0;
    while (id < TD_NODE_SETTING_COUNT && !is_key(key, settings[id].key)) id++;
    return id;
}

/* A key that is a number names a node as well as any text. */
static td_str key_text(const char *key) {
    return td_str_trim(td_str_of(key + (*key == *TD_YAML_MARK)));
}

static void note_ignored(td_spec *spec, const char *key, const char *under, const char *why) {
    td_note(&spec->ignored, "%.120s%s%s is ignored: %s", key_text(key).ptr, *under ? " under " : "",
            under, why);
}

bool td_spec_check_name(const char *what, td_str name, td_error *err) {
    bool ok = name.len && name.len <= TD_MAX_NODE_NAME_BYTES;
    for (size_t i = 0; ok && i < name.len; i++)
        ok = name.ptr[i] != '/' && !iscntrl((unsigned char)name.ptr[i]);
    return ok ||
           td_fail(err, TD_INVALID_MODEL,
                   "The %s name '%.*s' cannot stand in a URL: it needs 1 to %d bytes, and no "
                   "'/' or control character",
                   what, (int)TD_MIN(name.len, (size_t)200), name.ptr, TD_MAX_NODE_NAME_BYTES);
}

static unsigned find_node(const td_graph *g, td_str name) {
    unsigned node = 0;
    while (node < g->count && !td_str_is(name, g->names[node])) node++;
    return node;
}

static bool place_node(td_spec *spec, td_str name, unsigned *node, td_error *err) {
    td_graph *g = &spec->graph;
    *node = find_node(g, name);
    if (*node < g->count) return true;
    if (g->count == TD_MAX_NODES)
        return td_fail(err, TD_INVALID, "The dag has more than %d nodes", TD_MAX_NODES);
    if (!td_spec_check_name("node", name, err)) return false;
    g->names[g->count++] = td_arena_copy(&spec->strings, name).ptr;
    return true;
}

static bool read_edge(td_spec *spec, unsigned from, const json_t *value, td_error *err) {
    td_buf number = {0};
    if (json_is_integer(value)) td_json_write(&number, value, 0);
    td_str name = number.len ? td_buf_str(&number) : td_str_of(json_string_value(value));
    unsigned to = 0;
    bool ok = (number.len || json_is_string(value) ||
               td_fail(err, TD_INVALID_MODEL,
                       "Under dag, %s must have a list of names, such as [a, b]. Put quotes round "
                       "a name that YAML reads as something else, such as 'on'",
                       spec->graph.names[from])) &&
              place_node(spec, td_str_trim(name), &to, err) &&
              td_graph_link(&spec->graph, from, to, err);
    if (ok)
        td_buf_printf(&spec->dag_text, "%s%s",
                      td_node_is_alone(spec->graph.children[from]) ? "" : ", ",
                      spec->graph.names[to]);
    td_buf_fini(&number);
    return ok;
}

static bool read_dag(td_spec *spec, json_t *dag, td_error *err) {
    if (!json_object_size(dag))
        return td_fail(err, TD_INVALID_MODEL,
                       "The spec needs a map named dag, with lines such as 'first: [second]'");
    const char *key = NULL;
    json_t *next = NULL;
    json_object_foreach(dag, key, next) {
        unsigned from = 0;
        if (!place_node(spec, key_text(key), &from, err)) return false;
        td_buf_printf(&spec->dag_text, "%s%s=[", spec->dag_text.len ? ", " : "{",
                      spec->graph.names[from]);
        bool ok = json_is_array(next) || json_is_null(next) || read_edge(spec, from, next, err);
        for (size_t i = 0; ok && i < json_array_size(next); i++)
            ok = read_edge(spec, from, json_array_get(next, i), err);
        if (!ok) return false;
        td_buf_add_char(&spec->dag_text, ']');
    }
    td_buf_add_char(&spec->dag_text, '}');
    return td_graph_seal(&spec->graph, err);
}

static bool read_setting(td_node_spec *node, td_node_setting id, const json_t *value,
                         const char *under, td_error *err) {
    int64_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    td_str_to_int(td_str_trim(td_str_of(json_string_value(value))), &number);
    if (number < settings[id].least || number > settings[id].most)
        return td_fail(err, TD_INVALID_MODEL, "%s under %s must be a whole number from %u to %u",
                       settings[id].key, under, settings[id].least, settings[id].most);
    node->values[id] = (unsigned)number;
    node->written[id] = true;
    return true;
}

static bool read_model(td_spec *spec, unsigned place, json_t *model, td_error *err) {
    const char *name = spec->graph.names[place], *key = NULL;
    td_node_spec *node = &spec->nodes[place];
    json_t *value = NULL;
    *node = spec->defaults;
    json_object_foreach(model, key, value) {
        td_node_setting id = find_setting(key);
        if (is_key(key, "url")) {
            td_str url = td_str_trim(td_str_of(json_string_value(value)));
            node->url = url.len ? td_arena_copy(&spec->strings, url).ptr : NULL;
        } else if (id == TD_NODE_SETTING_COUNT) {
            note_ignored(spec, key, name, "a node has no such setting");
        } else if (!read_setting(node, id, value, name, err)) {
            return false;
        }
    }
    return node->url || td_fail(err, TD_INVALID_MODEL,
                                "Under models, %s needs a line such as 'url: %s.mar'", name, name);
}

static bool read_models(td_spec *spec, json_t *models, td_error *err) {
    if (models && !json_is_object(models) && !json_is_null(models))
        return td_fail(err, TD_INVALID_MODEL,
                       "models must be a map, with lines such as 'first: {url: first.mar}'");
    const char *key = NULL, *too_late[TD_NODE_SETTING_COUNT] = {0};
    json_t *value = NULL;
    bool has_model = false, ok = true;
    json_object_foreach(models, key, value) {
        td_node_setting id = find_setting(key);
        unsigned place = find_node(&spec->graph, key_text(key));
        if (place < spec->graph.count) {
            ok = read_model(spec, place, value, err);
            has_model = true;
            memset(too_late, 0, sizeof too_late);
        } else if (json_is_object(value)) {
            note_ignored(spec, key, "models", "the dag does not name it");
        } else if (id < TD_NODE_SETTING_COUNT) {
            ok = read_setting(&spec->defaults, id, value, "models", err);
            if (has_model) too_late[id] = key;
        } else {
            ok = td_fail(err, TD_INVALID_MODEL,
                         "Under models, %.120s is no node of the dag, and none of %s. Is it "
                         "indented as it should be?",
                         key_text(key).ptr, setting_keys);
        }
        if (!ok) return false;
    }
    for (size_t id = 0; id < TD_NODE_SETTING_COUNT; id++)
        if (too_late[id])
            note_ignored(spec, too_late[id], "models",
                         "of the models, a default holds only for those after it");
    return true;
}

static bool is_identifier(const char *name) {
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        if (*c < 0x80 && !isalnum(*c) && *c != '_') return false;
    return !isdigit((unsigned char)*name);
}

/* What is no model is a function. */
static bool add_functions(td_spec *spec, td_error *err) {
    for (unsigned place = 0; place < spec->graph.count; place++) {
        td_node_spec *node = &spec->nodes[place];
        if (node->url) continue;
        if (!is_identifier(spec->graph.names[place]))
            return td_fail(err, TD_INVALID_MODEL,
                           "The dag's '%s' is not under models, and no Python function can have "
                           "that name. Several nodes are written as [a, b]",
                           spec->graph.names[place]);
        for (size_t id = 0; id < TD_NODE_SETTING_COUNT; id++) {
            bool inherits = id == TD_NODE_RETRIES || id == TD_NODE_TIMEOUT_MS;
            node->values[id] = inherits ? spec->defaults.values[id] : settings[id].usual;
        }
        node->written[TD_NODE_BATCH_SIZE] = true; /* a function answers one request */
    }
    return true;
}

bool td_spec_parse(td_spec *spec, td_str text, td_error *err) {
    *spec = (td_spec){0};
    for (size_t id = 0; id < TD_NODE_SETTING_COUNT; id++)
        spec->defaults.values[id] = settings[id].usual;
    if (text.len > TD_MAX_SPEC_BYTES)
        return td_fail(err, TD_INVALID_MODEL, "The spec has %zu bytes; the limit is %d", text.len,
                       TD_MAX_SPEC_BYTES);
    json_t *doc = td_yaml_parse_noting(text, &spec->ignored, err);
    json_t *value = NULL, *models = NULL, *dag = NULL;
    if (!doc) return td_fail(err, TD_INVALID_MODEL, "Failed to parse yaml. At %s", err->message);
    const char *key = NULL;
    json_object_foreach(doc, key, value) {
        if (is_key(key, "models")) {
            models = value;
        } else if (is_key(key, "dag")) {
            dag = value;
        } else {
            note_ignored(spec, key, "", "a spec has only models and dag");
        }
    }
    bool ok =
        read_dag(spec, dag, err) && read_models(spec, models, err) && add_functions(spec, err);
    json_decref(doc);
    /* The notes of a spec that fails are never logged, and the first is often its cause. */
    td_str notes = td_buf_str(&spec->ignored), first = td_str_cut(&notes, '\n');
    if (!ok && first.len) td_fail(err, err->code, "%s (%.*s)", err->message, TD_STR_ARG(first));
    return ok;
}

void td_spec_fini(td_spec *spec) {
    td_buf_fini(&spec->dag_text);
    td_buf_fini(&spec->ignored);
    td_arena_fini(&spec->strings);
}
