/* Conveniences over jansson, for control documents. Tensors do not come this way. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* A new string of any bytes: jansson refuses those that are not UTF-8, so they become U+FFFD. */
json_t *td_json_str(td_str text);
json_t *td_json_text(const char *text);
/* The member's text, or NULL if it is missing or no string. */
const char *td_json_get_text(const json_t *object, const char *key);

/* These only skim, so they may find something in text that is no valid JSON. */
/* Takes the first member off an object's text. Its name and its value are as they are spelt. */
bool td_json_skim_next(td_str *object, td_pair *member);
/* The text of that member's value; empty if there is none. */
td_str td_json_skim(td_str object, const char *key);
/* Whether such a text is empty, or spells out that something is off: null, false, 0 or "". */
bool td_json_skim_is_off(td_str value);
/* A new reference to that member of the object in `text`, if it is a short string; else NULL. */
json_t *td_json_skim_text(td_str text, const char *key);
/* How many objects and arrays `text` opens. */
size_t td_json_skim_containers(td_str text);

/* Whether `text` is one JSON value, in memory that does not grow with its number of values. If not,
 * `syntax` has the cause and its `position`. */
bool td_json_check(td_str text, json_error_t *syntax);

void td_json_write(td_buf *out, const json_t *value, size_t flags);
