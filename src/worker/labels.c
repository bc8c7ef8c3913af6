#include "worker/labels.h"

#include <ctype.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/json_load.h"
#include "base/text.h"

typedef struct {
    char text[24];
} key_text;

static key_text key_of(size_t number) {
    key_text key;
    snprintf(key.text, sizeof key.text, "%zu", number);
    return key;
}

/* jansson writes \u00E9 where Python writes \u00e9. */
static void lower_escapes(char *text) {
    for (char *at = text; (at = strchr(at, '\\')); at += 2)
        for (int i = 2; at[1] == 'u' && i < 6; i++) at[i] = (char)tolower((unsigned char)at[i]);
}

static bool add(json_t *labels, const char *key, const json_t *label, td_error *err) {
    if (json_array_size(label)) label = json_array_get(label, json_array_size(label) - 1);
    if (json_is_array(label) || json_is_object(label))
        return td_fail(err, TD_INVALID_MODEL,
                       "the label of \"%.100s\" must be text, or a list that ends with it", key);
    td_buf text = {0};
    if (!json_is_string(label)) td_buf_add_char(&text, '"');
    td_json_write(&text, label, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    if (!json_is_string(label)) td_buf_add_char(&text, '"');
    lower_escapes(td_buf_cstr(&text));
    json_object_set_new(labels, key, json_string(text.ptr));
    td_buf_fini(&text);
    return true;
}

static bool add_all(json_t *labels, json_t *document, td_error *err) {
    const json_t *names = json_object_get(document, "object_type_names");
    if (!json_is_array(names)) names = document;
    for (size_t number = 0; number < json_array_size(names); number++)
        if (!add(labels, key_of(number).text, json_array_get(names, number), err)) return false;
    if (json_is_array(names)) return true;
    const char *key = NULL;
    json_t *label = NULL;
    json_object_foreach(document, key, label) {
        if (!add(labels, key, label, err)) return false;
    }
    return true;
}

/* An empty line could be a class or a gap, and a wrong guess would shift every label after it. */
static json_t *read_lines(td_str text, td_error *err) {
    json_t *names = json_array();
    while (text.len) {
        td_str name = td_text_trim(td_text_take_line(&text));
        if (!name.len) {
            td_fail(err, TD_INVALID_MODEL,
                    "line %zu is empty; remove it, or give that class a name",
                    json_array_size(names) + 1);
            json_decref(names);
            return NULL;
        }
        json_array_append_new(names, td_json_str(name));
    }
    return names;
}

static json_t *read_document(td_str text, const char *path, td_error *err) {
    td_str bare = td_text_trim(text);
    if (bare.len && !strchr("[{", bare.ptr[0]) && !td_str_ends_i(td_str_of(path), ".json"))
        return read_lines((td_str){text.ptr, (size_t)(bare.ptr - text.ptr) + bare.len}, err);
    json_t *document = td_json_load_named(text, JSON_ALLOW_NUL, path, err);
    if (!document)
        td_fail(err, TD_INVALID_MODEL, "expected JSON such as {\"0\": \"cat\"}: %s", err->message);
    return document;
}

json_t *td_labels_read(const char *path, td_error *err) {
    td_buf text = {0};
    json_t *labels = NULL;
    if (td_read_text(path, &text, err)) {
        json_t *document = read_document(td_buf_str(&text), path, err);
        labels = json_object();
        if (!document || !add_all(labels, document, err)) {
            td_error_prefix(err, "cannot read the labels in %s: ", path);
            json_decref(labels);
            labels = NULL;
        }
        json_decref(document);
    }
    td_buf_fini(&text);
    return labels;
}

const char *td_labels_find(const json_t *labels, size_t number) {
    return td_json_get_text(labels, key_of(number).text);
}
