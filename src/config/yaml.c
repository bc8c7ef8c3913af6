#include "config/yaml.h"

#include <yaml.h>

#include "base/json.h"

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors; /* name: [value, how many values it holds, its depth] */
    size_t values;   /* with aliases counted in full, so that they cannot blow up */
    int deepest;
    td_error *err;
} reader;

static json_t *fail_at(reader *r, yaml_mark_t mark, const char *problem) {
    td_fail(r->err, TD_INVALID, "line %zu, column %zu: %s", mark.line + 1, mark.column + 1,
            problem);
    return NULL;
}

static bool advance(reader *r) {
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event)) return true;
    const char *problem = r->parser.problem ? r->parser.problem : "not YAML";
    bool at_tab = r->parser.error == YAML_SCANNER_ERROR && *r->parser.buffer.pointer == '\t';
    fail_at(r, r->parser.problem_mark, at_tab ? "a tab; indent with spaces" : problem);
    return false;
}

static json_t *read_value(reader *r, int depth);

static json_t *read_scalar(const yaml_event_t *event) {
    td_str text = {(const char *)event->data.scalar.value, event->data.scalar.length};
    const char *tag = (const char *)event->data.scalar.tag;
    bool typed =
        tag ? strcmp(tag, YAML_STR_TAG) != 0 : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return typed ? td_yaml_plain_scalar(text) : td_json_str(text);
}

static json_t *read_sequence(reader *r, int depth) {
    json_t *array = json_array();
    while (advance(r)) {
        if (r->event.type == YAML_SEQUENCE_END_EVENT) return array;
        if (json_array_append_new(array, read_value(r, depth + 1)) != 0) break;
    }
    json_decref(array);
    return NULL;
}

static void add_member(json_t *object, const json_t *key, json_t *value) {
    td_buf name = {0};
    if (json_is_string(key)) {
        td_buf_add_str(&name, td_str_of(json_string_value(key)));
    } else {
        td_buf_add_str(&name, TD_STR(TD_YAML_MARK));
        td_json_write(&name, key, JSON_COMPACT);
    }
    /* A merge gives way to the map's own keys: earlier ones stay, and later ones overwrite. */
    bool merges = td_str_is(td_buf_str(&name), "<<");
    if (merges && json_is_object(value)) {
        json_object_update_missing(object, value);
    } else if (merges && json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            json_object_update_missing(object, json_array_get(value, i));
    } else {
        json_object_set(object, td_buf_cstr(&name), value);
    }
    td_buf_fini(&name);
}

static json_t *read_mapping(reader *r, int depth) {
    json_t *object = json_object();
    for (bool ok = true; ok && advance(r);) {
        if (r->event.type == YAML_MAPPING_END_EVENT) return object;
        json_t *key = read_value(r, depth + 1);
        json_t *value = key && advance(r) ? read_value(r, depth + 1) : NULL;
        ok = value != NULL;
        if (ok) add_member(object, key, value);
        json_decref(key);
        json_decref(value);
    }
    json_decref(object);
    return NULL;
}

static json_t *read_alias(reader *r, int depth) {
    json_t *anchor = json_object_get(r->anchors, (const char *)r->event.data.alias.anchor);
    if (!anchor) return fail_at(r, r->event.start_mark, "no anchor of this name comes before");
    r->values += (size_t)json_integer_value(json_array_get(anchor, 1));
    r->deepest = depth + (int)json_integer_value(json_array_get(anchor, 2));
    return json_incref(json_array_get(anchor, 0));
}

static const char *anchor_of(const yaml_event_t *event) {
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return (const char *)event->data.scalar.anchor;
    case YAML_SEQUENCE_START_EVENT:
        return (const char *)event->data.sequence_start.anchor;
    case YAML_MAPPING_START_EVENT:
        return (const char *)event->data.mapping_start.anchor;
    default:
        return NULL;
    }
}

static json_t *read_node(reader *r, int depth) {
    switch (r->event.type) {
    case YAML_SEQUENCE_START_EVENT:
        return read_sequence(r, depth);
    case YAML_MAPPING_START_EVENT:
        return read_mapping(r, depth);
    case YAML_ALIAS_EVENT:
        return read_alias(r, depth);
    default:
        return read_scalar(&r->event);
    }
}

static json_t *read_value(reader *r, int depth) {
    yaml_mark_t start = r->event.start_mark;
    char *anchor = td_strdup(td_str_of(anchor_of(&r->event)).ptr);
    size_t values_before = r->values++;
    int deepest_before = r->deepest;
    r->deepest = depth;
    json_t *value = depth > TD_YAML_MAX_DEPTH ? json_null() : read_node(r, depth);
    if (value && (r->deepest > TD_YAML_MAX_DEPTH || r->values > TD_YAML_MAX_VALUES)) {
        json_decref(value);
        value = fail_at(r, start, "over the limits of 64 levels and a million values");
    }
    if (value && *anchor)
        json_object_set_new(
            r->anchors, anchor,
            json_pack("[OIi]", value, (json_int_t)(r->values - values_before), r->deepest - depth));
    r->deepest = TD_MAX(r->deepest, deepest_before);
    free(anchor);
    return value;
}

static json_t *read_document(reader *r) {
    do {
        if (!advance(r)) return NULL;
    } while (r->event.type == YAML_STREAM_START_EVENT ||
             r->event.type == YAML_DOCUMENT_START_EVENT);
    return r->event.type == YAML_STREAM_END_EVENT ? json_null() : read_value(r, 0);
}

json_t *td_yaml_parse(td_str text, td_error *err) {
    reader r = {.anchors = json_object(), .err = err};
    yaml_parser_initialize(&r.parser);
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text.ptr, text.len);
    json_t *value = read_document(&r);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    json_decref(r.anchors);
    return value;
}
