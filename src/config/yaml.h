/* YAML 1.1 as JSON values, typed as PyYAML types them, so that a worker needs no YAML parser.
 * What JSON cannot hold (a key that is no string, .inf, .nan) becomes a string of TD_YAML_MARK and
 * the value's JSON spelling. Dates stay text. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"

#define TD_YAML_MARK "\x01"

enum { TD_YAML_MAX_DEPTH = 64, TD_YAML_MAX_VALUES = 1000000 };

/* A new reference to the first document; JSON's null if there is none; NULL on failure. */
json_t *td_yaml_parse(td_str text, td_error *err);
/* A new reference to the value of a scalar that stands without quotes. */
json_t *td_yaml_plain_scalar(td_str text);
