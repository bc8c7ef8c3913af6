#include "names.h"

#include <stdbool.h>

/* A node is {"type", "context", "children_spec"}. The context of a dict, and of transformers'
 * outputs, is a list of its keys, as JSON inside a string. */
static void collect(const json_t *node, const char *path, json_t *names) {
    if (!json_is_string(json_object_get(node, "type"))) {
        json_array_append_new(names, json_string(path));
        return;
    }
    const char *context = json_string_value(json_object_get(node, "context"));
    json_t *keys = context ? json_loads(context, 0, NULL) : NULL;
    const json_t *children = json_object_get(node, "children_spec");
    for (size_t i = 0; i < json_array_size(children); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        json_t *longer = key     ? json_sprintf("%s%s%s", path, *path ? "." : "", key)
                         : *path ? json_sprintf("%s.%zu", path, i)
                                 : json_string("");
        if (longer) collect(json_array_get(children, i), json_string_value(longer), names);
        json_decref(longer);
    }
    json_decref(keys);
}

static bool is_taken(const json_t *names, const json_t *name) {
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_equal(json_array_get(names, i), name)) return true;
    return false;
}

json_t *aoti_names(const char *tree, size_t count, const char *kind) {
    json_t *document = tree ? json_loads(tree, 0, NULL) : NULL;
    json_t *found = json_array(), *names = json_array();
    collect(json_array_get(document, 1), "", found);
    /* The tree also has the arguments that were not tensors, and does not say which they are. */
    if (json_array_size(found) != count) json_array_clear(found);
    for (size_t i = 0; i < count; i++) {
        json_t *name = json_array_get(found, i);
        if (json_string_length(name) && !is_taken(names, name))
            json_array_append(names, name);
        else
            json_array_append_new(names,
                                  count == 1 ? json_string(kind) : json_sprintf("%s_%zu", kind, i));
    }
    json_decref(found);
    json_decref(document);
    return names;
}
