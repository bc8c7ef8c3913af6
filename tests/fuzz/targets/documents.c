/* The other files that we read: a model's YAML, metrics.yaml, workflow specs, snapshots, labels,
 * and what a compiled model's package says of its tensors. */
#include "aoti/inputs.h"
#include "aoti/names.h"
#include "base/json.h"
#include "base/notes.h"
#include "config/snapshot.h"
#include "config/sources.h"
#include "config/yaml.h"
#include "fuzz.h"
#include "metrics/catalog.h"
#include "model/modes.h"
#include "worker/labels.h"
#include "workflow/spec.h"

/* It goes to a worker as JSON, and to the server's settings for that model. */
static bool model_yaml(td_str in, td_error *err) {
    td_buf notes = {0};
    json_t *config = td_yaml_parse_noting(in, &notes, err);
    td_notes_log(&notes, "the YAML");
    td_buf_fini(&notes);
    if (!config) return false;
    td_buf text = {0};
    td_json_write(&text, config, JSON_COMPACT);
    json_t *again = json_loadb(text.ptr, text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    /* jansson writes a key with a NUL, but does not read one. */
    CHECK(json_equal(config, again) || strstr(td_buf_cstr(&text), "\\u0000"));
    json_decref(again);
    td_buf_fini(&text);

    td_settings s;
    td_settings_init(&s, TD_DOOR_SERVE);
    td_settings_read_model(&s, config, TD_FROM_YAML, "the YAML");
    td_modes modes;
    td_modes_init(&modes, &s, &(td_package){.name = "m"});
    CHECK(modes.policy.batch_size >= 1);
    td_modes_fini(&modes);
    td_settings_fini(&s);
    json_decref(config);
    return true;
}

static bool metrics_yaml(td_str in, td_error *err) {
    td_settings s;
    td_settings_init(&s, TD_DOOR_SERVE);
    td_str path = td_str_of(fuzz_file("metrics.yaml", in));
    CHECK(td_settings_set(&s, TD_S_METRICS_CONFIG, path, TD_FROM_FLAG, err));
    td_metrics *metrics = td_metrics_new();
    bool ok = td_catalog_configure(metrics, &s, err);
    if (ok) {
        td_buf text = {0};
        td_metrics_write(metrics, NULL, 0, &text);
        CHECK(td_str_is_utf8(td_buf_str(&text)));
        td_buf_fini(&text);
        json_decref(td_catalog_for_workers(metrics));
    }
    td_metrics_free(metrics);
    td_settings_fini(&s);
    return ok;
}

/* A request must get from the start to every node. */
static bool workflow_spec(td_str in, td_error *err) {
    td_spec spec;
    bool ok = td_spec_parse(&spec, in, err);
    const td_graph *g = &spec.graph;
    td_node_set done = 0;
    for (td_node_set ready = ok ? td_node_bit(g->start) : 0; ready;) {
        unsigned node = td_node_pop(&ready);
        CHECK(!(done & td_node_bit(node)) && *g->names[node] && !strchr(g->names[node], '/'));
        done |= td_node_bit(node);
        ready |= td_graph_unblocked(g, done, node);
    }
    if (ok) CHECK((unsigned)__builtin_popcountll(done) == g->count && g->ends);
    td_spec_fini(&spec);
    return ok;
}

static bool snapshot(td_str in, td_error *err) {
    fuzz_file("config/20260101000000000-snapshot.cfg", in);
    td_settings s;
    td_settings_init(&s, TD_DOOR_TORCHSERVE);
    CHECK(td_settings_set(&s, TD_S_LOG_LOCATION, td_str_of(fuzz_path(".")), TD_FROM_FLAG, err));
    td_settings_read_snapshot(&s);
    bool ok = s.snapshot.path != NULL;
    if (ok) {
        json_t *models =
            td_snapshot_models(td_json_get_text(s.snapshot.entries, "model_snapshot"), err);
        CHECK(td_is_by_name_and_version(models));
        json_decref(models);
        td_snapshot_report_beaten(&s);
        td_snapshot_outdated(&s, TD_S_MODELS);
    }
    td_settings_fini(&s);
    return ok;
}

/* A label is put into answers as it is, so it must be a JSON string. */
static bool read_labels(const char *path, td_error *err) {
    json_t *all = td_labels_read(path, err);
    bool ok = all != NULL;
    for (size_t number = 0; ok && number < 4; number++) {
        const char *label = td_labels_find(all, number);
        json_t *text = label ? json_loads(label, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) : NULL;
        CHECK(!label || json_is_string(text));
        json_decref(text);
    }
    json_decref(all);
    return ok;
}

static bool json_labels(td_str in, td_error *err) {
    return read_labels(fuzz_file("index_to_name.json", in), err);
}

static bool text_labels(td_str in, td_error *err) {
    return read_labels(fuzz_file("labels.txt", in), err);
}

/* A pytree, and the generated source. */
static bool compiled_model(td_str in, td_error *err) {
    json_t *names = aoti_names(fuzz_text(&in), 2, "input");
    CHECK(json_array_size(names) == 2 && json_string_length(json_array_get(names, 0)));
    json_decref(names);
    aoti_input items[2] = {0};
    aoti_inputs inputs = {.items = items, .count = 1 + (fuzz_byte(&in) & 1)};
    bool ok = aoti_inputs_learn(&inputs, fuzz_host(err), fuzz_text(&in)) == TD_PLUGIN_OK;
    for (size_t i = 0; i < inputs.count; i++) CHECK(items[i].spec.rank <= TD_MAX_RANK);
    return ok && inputs.complete;
}

const fuzz_parser fuzz_parsers[] = {
    {'y', model_yaml},  {'m', metrics_yaml}, {'w', workflow_spec},  {'s', snapshot},
    {'l', json_labels}, {'t', text_labels},  {'c', compiled_model}, {0},
};
