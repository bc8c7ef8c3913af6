/* Parses JSON that a person may have typed, and says what is wrong with it in their terms. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* A new reference; or NULL, with a message such as "line 2, column 9: ...". Skips a byte order
 * mark. `flags` are jansson's. */
json_t *td_json_load(td_str text, size_t flags, td_error *err);
/* The same of a file's text, with a warning that names it if a key comes twice. */
json_t *td_json_load_named(td_str text, size_t flags, const char *name, td_error *err);
