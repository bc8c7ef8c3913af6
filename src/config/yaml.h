/* YAML 1.1 as JSON values, typed as PyYAML types them, so that a worker needs no YAML parser.
 * What JSON cannot hold (a key that is no string, .inf, .nan) becomes a string of TD_YAML_MARK and
 * the value's JSON spelling. Dates stay text. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/error.h"

#define TD_YAML_MARK "\x01"

enum { TD_YAML_MAX_DEPTH = 64, TD_YAML_MAX_VALUES = 1000000, TD_YAML_MAX_TEXT_BYTES = 16 << 20 };

/* A new reference to the first document; JSON's null if there is none; NULL on failure. */
json_t *td_yaml_parse(td_str text, td_error *err);
/* The same, with a note (base/text.h) on each thing that is valid but can hardly be meant. */
json_t *td_yaml_parse_noting(td_str text, td_buf *notes, td_error *err);
/* A new reference to the value of a scalar that stands without quotes. */
json_t *td_yaml_plain_scalar(td_str text);
