/* Conveniences over jansson, for control documents. Tensors do not come this way. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* A new string of any bytes: jansson refuses those that are not UTF-8, so they become U+FFFD. */
json_t *td_json_str(td_str text);
json_t *td_json_text(const char *text);
/* The member's text, or NULL if it is missing or no string. */
const char *td_json_get_text(const json_t *object, const char *key);
/* A new reference to that member of the object in `text`, if it is a short string; else NULL. It
 * only skims, at memory's speed, so it may give one although `text` is no valid JSON. */
json_t *td_json_skim_text(td_str text, const char *key);
/* How many objects and arrays `text` opens. It skims too. */
size_t td_json_skim_containers(td_str text);
void td_json_write(td_buf *out, const json_t *value, size_t flags);
