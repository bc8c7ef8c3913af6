/* The names of a model's classes, from a file such as index_to_name.json. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Reads {"0": label}, {"0": [..., label]}, {"object_type_names": [label, ...]} or [label, ...]; or,
 * unless the name ends in .json, a label a line. The caller owns the result; NULL on failure. */
json_t *td_labels_read(const char *path, td_error *err);
/* As a JSON string in ASCII, quotes included; NULL if the class has none. */
const char *td_labels_find(const json_t *labels, size_t number);
