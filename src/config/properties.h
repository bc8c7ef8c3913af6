/* The syntax of Java's properties files. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/error.h"

/* From UTF-8 text, a new object of strings, in which the last of equal keys has won; or NULL. */
json_t *td_properties_parse(td_str text, td_error *err);
/* The same from a file, with a warning for each repeated key and lost backslash. */
json_t *td_properties_read(const char *path, td_error *err);
/* Adds a line, in ASCII. `key` must need no escape. */
void td_properties_write(td_buf *out, const char *key, const char *value);
