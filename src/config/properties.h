/* The syntax of Java's properties files. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"

/* From UTF-8 text, a new object of strings, in which the last of equal keys has won; or NULL. */
json_t *td_properties_parse(td_str text, td_error *err);
