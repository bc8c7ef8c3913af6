/* Tensors from JSON. */
#pragma once

#include "tensor/json.h"
#include "tensor/tensor.h"

typedef struct {
    td_json_parser *parser;
    td_arena *arena;   /* takes the tensors' data, strings included */
    size_t text_bytes; /* of the last document, which cannot hold more elements than that */
} td_json_reader;

/* Skips a byte order mark. `text` needs TD_JSON_PADDING readable bytes after it. A failure's
 * message says what is wrong and where, but not with what. */
bool td_json_read(td_json_reader *reader, td_str text, td_json *root, td_error *err);

/* A scalar or nested arrays into `t`, which has its type and gets its shape from the nesting.
 * TD_ANY_TYPE becomes what torch.tensor would choose: BOOL, INT64 or FP32; BYTES for text. */
bool td_json_read_nested(td_json_reader *reader, const td_json *value, td_tensor *t, td_error *err);
/* The same for the items of an array, at least one, that lie apart. */
bool td_json_read_rows(td_json_reader *reader, const td_json *rows, size_t count, td_tensor *t,
                       td_error *err);
/* Into `t`, which has its type and a checked shape: one flat array, or nested as that shape. */
bool td_json_read_shaped(td_json_reader *reader, const td_json *value, td_tensor *t, td_error *err);

/* The text of {"b64": text}, which stands for bytes; `ptr` is NULL for any other value. */
td_str td_json_b64(const td_json *value);
/* A copy of a string, or those bytes. False for any other value, or text that is no base64. */
bool td_json_read_bytes(const td_json *value, td_arena *arena, td_str *bytes);

/* "a string" */
const char *td_json_kind_name(td_json_kind kind);
