#include "config/yaml.h"

#include <yaml.h>

#include "base/json.h"
#include "base/notes.h"
#include "base/text.h"

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    td_str text;
    json_t *anchors;   /* name: [value, how many values it holds, its depth, its text's bytes] */
    size_t values;     /* with aliases counted in full, so that they cannot blow up */
    size_t text_bytes; /* of scalars, counted likewise */
    int deepest;
    td_buf *notes;
    td_error *err;
} reader;

#define ODD_SPACE "has a no-break or invisible space, which YAML takes for a letter; retype it"

static json_t *fail_at(reader *r, yaml_mark_t mark, const char *problem) {
    td_fail(r->err, TD_INVALID, "line %zu, column %zu: %s", mark.line + 1, mark.column + 1,
            problem);
    return NULL;
}

/* Whether one stands where YAML wants a real space: at either end, or after a colon or a dash. */
static bool has_odd_space(td_str text) {
    text = td_str_trim(text);
    if (td_text_trim(text).len != text.len) return true;
    for (size_t i = 1; i < text.len; i++)
        if ((text.ptr[i - 1] == ':' || (i == 1 && text.ptr[0] == '-')) &&
            td_text_odd_space((td_str){text.ptr + i, text.len - i}))
            return true;
    return false;
}

/* Such a space shows only on a later line, where the parser gives up. */
static void blame_odd_space(reader *r, size_t last_line) {
    td_str rest = r->text;
    for (size_t line = 0; line <= last_line && rest.len; line++) {
        if (!has_odd_space(td_text_take_line(&rest))) continue;
        td_fail(r->err, TD_INVALID, "%s; line %zu " ODD_SPACE, r->err->message, line + 1);
        return;
    }
}

static const char *problem_of(const yaml_parser_t *parser) {
    const char *problem = parser->problem ? parser->problem : "not YAML";
    if (parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '\t')
        return "a tab; indent with spaces";
    if (parser->error == YAML_SCANNER_ERROR &&
        (strstr(problem, "escape") || strstr(problem, "hexdecimal")))
        return "a backslash in double quotes starts an escape; use single quotes, or a path with /";
    if (strstr(problem, "<document start>"))
        return "this is outside the document; is an earlier line indented too far?";
    return problem;
}

/* libyaml gives only an offset for a character that it refuses. */
static yaml_mark_t mark_at(td_str text, size_t offset) {
    yaml_mark_t mark = {0};
    for (size_t i = 0; i < offset && i < text.len; i++) {
        mark.line += text.ptr[i] == '\n';
        mark.column = text.ptr[i] == '\n' ? 0 : mark.column + 1;
    }
    return mark;
}

static bool advance(reader *r) {
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event)) return true;
    yaml_mark_t mark = r->parser.error == YAML_READER_ERROR
                           ? mark_at(r->text, r->parser.problem_offset)
                           : r->parser.problem_mark;
    fail_at(r, mark, problem_of(&r->parser));
    blame_odd_space(r, mark.line);
    return false;
}

static json_t *read_value(reader *r, int depth);

static void note_look_alikes(const reader *r, td_str plain) {
    size_t line = r->event.start_mark.line + 1;
    if (has_odd_space(plain)) {
        td_note(r->notes, "line %zu " ODD_SPACE, line);
    } else if (td_text_curly_quote(plain)) {
        td_note(r->notes,
                "line %zu has a curly quote, which stays in the text; type a straight one", line);
    }
}

static json_t *read_scalar(const reader *r) {
    const yaml_event_t *event = &r->event;
    td_str text = {(const char *)event->data.scalar.value, event->data.scalar.length};
    if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE) note_look_alikes(r, text);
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

/* `own` has the keys that the map itself has written so far. */
static void add_member(const reader *r, json_t *object, json_t *own, size_t line, const json_t *key,
                       json_t *value) {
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
        const char *text = td_buf_cstr(&name);
        if (json_object_get(own, text))
            td_note(r->notes,
                    "line %zu repeats the key %.100s, and only the last counts; join them", line,
                    text + (*text == *TD_YAML_MARK));
        json_object_set(own, text, json_true());
        json_object_set(object, text, value);
    }
    td_buf_fini(&name);
}

static json_t *read_mapping(reader *r, int depth) {
    json_t *object = json_object(), *own = json_object();
    bool ok = true;
    while (ok && (ok = advance(r)) && r->event.type != YAML_MAPPING_END_EVENT) {
        size_t line = r->event.start_mark.line + 1;
        json_t *key = read_value(r, depth + 1);
        json_t *value = key && advance(r) ? read_value(r, depth + 1) : NULL;
        ok = value != NULL;
        if (ok) add_member(r, object, own, line, key, value);
        json_decref(key);
        json_decref(value);
    }
    json_decref(own);
    if (ok) return object;
    json_decref(object);
    return NULL;
}

static json_t *read_alias(reader *r, int depth) {
    json_t *anchor = json_object_get(r->anchors, (const char *)r->event.data.alias.anchor);
    if (!anchor) return fail_at(r, r->event.start_mark, "no anchor of this name comes before");
    r->values += (size_t)json_integer_value(json_array_get(anchor, 1));
    r->text_bytes += (size_t)json_integer_value(json_array_get(anchor, 3));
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
        return read_scalar(r);
    }
}

static json_t *read_value(reader *r, int depth) {
    yaml_mark_t start = r->event.start_mark;
    char *anchor = td_strdup(td_str_of(anchor_of(&r->event)).ptr);
    size_t values_before = r->values++, bytes_before = r->text_bytes;
    if (r->event.type == YAML_SCALAR_EVENT) r->text_bytes += r->event.data.scalar.length;
    int deepest_before = r->deepest;
    r->deepest = depth;
    json_t *value = depth > TD_YAML_MAX_DEPTH ? json_null() : read_node(r, depth);
    if (value && (r->deepest > TD_YAML_MAX_DEPTH || r->values > TD_YAML_MAX_VALUES)) {
        json_decref(value);
        value = fail_at(r, start, "over the limits of 64 levels and a million values");
    }
    if (value && r->text_bytes > TD_YAML_MAX_TEXT_BYTES) {
        json_decref(value);
        value =
            fail_at(r, start, "over the limit of 16 MiB of text, with each alias counted in full");
    }
    if (value && *anchor)
        json_object_set_new(r->anchors, anchor,
                            json_pack("[OIiI]", value, (json_int_t)(r->values - values_before),
                                      r->deepest - depth,
                                      (json_int_t)(r->text_bytes - bytes_before)));
    r->deepest = TD_MAX(r->deepest, deepest_before);
    free(anchor);
    return value;
}

static bool advance_to_content(reader *r) {
    do {
        if (!advance(r)) return false;
    } while (r->event.type == YAML_STREAM_START_EVENT ||
             r->event.type == YAML_DOCUMENT_START_EVENT ||
             r->event.type == YAML_DOCUMENT_END_EVENT);
    return true;
}

/* A line that is indented less than the first ends the document, and would be lost unseen. */
static bool check_rest(reader *r) {
    if (!advance_to_content(r)) return false;
    bool is_empty = r->event.type == YAML_STREAM_END_EVENT ||
                    (r->event.type == YAML_SCALAR_EVENT && !r->event.data.scalar.length);
    if (!is_empty)
        td_note(r->notes, "all from line %zu on is ignored; remove the --- before it",
                r->event.start_mark.line + 1);
    return true;
}

static json_t *read_document(reader *r) {
    if (!advance_to_content(r)) return NULL;
    if (r->event.type == YAML_STREAM_END_EVENT) return json_null();
    json_t *value = read_value(r, 0);
    if (!value || check_rest(r)) return value;
    json_decref(value);
    return NULL;
}

json_t *td_yaml_parse(td_str text, td_error *err) {
    return td_yaml_parse_noting(text, NULL, err);
}

json_t *td_yaml_parse_noting(td_str text, td_buf *notes, td_error *err) {
    reader r = {.text = text, .anchors = json_object(), .notes = notes, .err = err};
    yaml_parser_initialize(&r.parser);
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text.ptr, text.len);
    json_t *value = read_document(&r);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    json_decref(r.anchors);
    return value;
}
