/* Reads and checks a metrics.yaml. Its `dimensions` list only carries anchors. */
#include <stdlib.h>

#include "base/json.h"
#include "base/log.h"
#include "base/notes.h"
#include "config/yaml.h"
#include "metrics/internal.h"

#define EXAMPLE "{name: Calls, unit: count, dimensions: [ModelName, Level]}"

enum { MAX_ENTRIES = 1000, MAX_WORD_BYTES = 200 };

static const char *const section_names[TD_SECTION_COUNT] = {"ts_metrics", "model_metrics"};
static const char *const entry_keys[] = {"name", "unit", "dimensions"};

/* `count` if it is none of them. */
static size_t place_among(const char *key, const char *const *words, size_t count) {
    size_t i = 0;
    while (i < count && !td_str_is_i(td_str_trim(td_str_of(key)), words[i])) i++;
    return i;
}

/* A new reference, or NULL. */
static json_t *read_word(const json_t *value, const char *what, td_error *err) {
    td_str word = td_str_trim(td_str_of(json_string_value(value)));
    if (word.len && word.len <= MAX_WORD_BYTES) return td_json_str(word);
    if (!value || json_is_null(value) || (json_is_string(value) && !word.len)) {
        td_fail(err, TD_INVALID, "%s is missing; write an entry as " EXAMPLE, what);
    } else if (word.len) {
        td_fail(err, TD_INVALID, "%s has over %d bytes; shorten it", what, MAX_WORD_BYTES);
    } else {
        td_fail(err, TD_INVALID, "%s is not text; write one word, in quotes", what);
    }
    return NULL;
}

static bool read_dimensions(const json_t *list, json_t *names, td_error *err) {
    if (!json_is_array(list))
        return td_fail(err, TD_INVALID,
                       "dimensions is %s; write [ModelName, Level], or [] for none",
                       list ? "not a list" : "missing");
    if (json_array_size(list) > TD_MAX_DIMENSIONS)
        return td_fail(err, TD_INVALID, "it has %zu dimensions; keep at most %d",
                       json_array_size(list), TD_MAX_DIMENSIONS);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *name = read_word(json_array_get(list, i), "a dimension's name", err);
        if (json_array_append_new(names, name) != 0) return false;
        const char *text = json_string_value(name);
        if (strcmp(text, "le") == 0 || strcmp(text, "__name__") == 0)
            return td_fail(err, TD_INVALID, "Prometheus reserves the dimension %s; rename it",
                           text);
        for (size_t before = 0; before < i; before++)
            if (json_equal(json_array_get(names, before), name))
                return td_fail(err, TD_INVALID, "the dimension %s comes twice; remove one", text);
    }
    return true;
}

static bool read_entry(json_t *written, json_t *entry, td_error *err) {
    if (!json_is_object(written)) return td_fail(err, TD_INVALID, "expected a map, as " EXAMPLE);
    json_t *fields[TD_COUNT(entry_keys) + 1] = {0}, *value = NULL;
    const char *key = NULL, *unknown = NULL;
    json_object_foreach(written, key, value) {
        size_t place = place_among(key, entry_keys, TD_COUNT(entry_keys));
        fields[place] = value;
        if (place == TD_COUNT(entry_keys)) unknown = key;
    }
    bool named = json_object_set_new(entry, "name", read_word(fields[0], "name", err)) == 0;
    if (unknown)
        return td_fail(err, TD_INVALID, "unknown key '%s'; use name, unit and dimensions", unknown);
    if (named && td_metric_name_is_ours(td_str_of(td_json_get_text(entry, "name"))))
        return td_fail(err, TD_INVALID, "torchd_ metrics are always reported; remove this entry");
    json_object_set_new(entry, "dimensions", json_array());
    return named && json_object_set_new(entry, "unit", read_word(fields[1], "unit", err)) == 0 &&
           read_dimensions(fields[2], json_object_get(entry, "dimensions"), err);
}

typedef struct {
    const char *path, *section;
    json_t *entries;
    td_error *err;
} reader;

static bool read_entries(const reader *r, const char *type, const json_t *list) {
    if (!json_is_array(list) && !json_is_null(list))
        return td_fail(r->err, TD_INVALID, "%s.%s is not a list; start each entry with '- '",
                       r->section, type);
    if (json_array_size(r->entries) + json_array_size(list) > MAX_ENTRIES)
        return td_fail(r->err, TD_INVALID, "%s has too many entries; keep at most %d", r->section,
                       MAX_ENTRIES);
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        json_t *entry = json_pack("{ss}", "type", type);
        ok = read_entry(json_array_get(list, i), entry, r->err);
        const char *name = td_json_get_text(entry, "name");
        if (!ok) {
            td_error_prefix(r->err, "%s.%s, entry %zu (%s): ", r->section, type, i + 1,
                            name ? name : "no name");
        } else if (td_catalog_find(r->entries, td_str_of(name))) {
            td_log(TD_WARN, "%s: %s is listed twice in %s; the later entry counts", r->path, name,
                   r->section);
        }
        json_array_append_new(r->entries, entry);
    }
    return ok;
}

static bool read_section(const reader *r, json_t *section) {
    if (!json_is_object(section) && !json_is_null(section))
        return td_fail(
            r->err, TD_INVALID,
            "%s is not a map; put its entries under counter:, gauge: or histogram:", r->section);
    const char *key = NULL;
    json_t *list = NULL;
    json_object_foreach(section, key, list) {
        size_t type = place_among(key, td_metric_type_names, TD_COUNT(td_metric_type_names));
        if (type == TD_COUNT(td_metric_type_names))
            return td_fail(r->err, TD_INVALID,
                           "%s has the type '%s'; use counter, gauge or histogram", r->section,
                           key);
        if (!read_entries(r, td_metric_type_names[type], list)) return false;
    }
    return true;
}

static bool read_document(json_t *doc, const char *path, json_t **listed, td_error *err) {
    const char *key = NULL;
    json_t *value = NULL;
    bool has_section = false;
    json_object_foreach(doc, key, value) {
        size_t section = place_among(key, section_names, TD_SECTION_COUNT);
        if (section < TD_SECTION_COUNT) {
            has_section = true;
            if (!read_section(&(reader){path, section_names[section], listed[section], err}, value))
                return false;
        } else if (!td_str_is_i(td_str_of(key), "dimensions")) {
            td_log(TD_WARN, "%s: '%s' is ignored: the sections are ts_metrics and model_metrics",
                   path, key);
        }
    }
    return has_section ||
           td_fail(
               err, TD_INVALID,
               "it has neither ts_metrics: nor model_metrics:; add one, or leave the setting out");
}

bool td_catalog_parse(td_str yaml, const char *path, json_t *listed[TD_SECTION_COUNT],
                      td_error *err) {
    td_buf notes = {0};
    json_t *doc = td_yaml_parse_noting(yaml, &notes, err);
    td_notes_log(&notes, path);
    td_buf_fini(&notes);
    json_t *read[TD_SECTION_COUNT] = {json_array(), json_array()};
    bool ok = doc && read_document(doc, path, read, err);
    for (td_section section = 0; section < TD_SECTION_COUNT; section++) {
        json_decref(ok ? listed[section] : read[section]);
        if (ok) listed[section] = read[section];
    }
    json_decref(doc);
    return ok;
}
