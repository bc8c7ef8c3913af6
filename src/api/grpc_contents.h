/* A tensor's typed contents: a list in the field that suits its datatype. Private to this folder.
 * A failure is a clause such as "its datatype is ...". */
#pragma once

#include <oip.pb-c.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/json.h"

typedef Inference__InferTensorContents td_contents;

/* Adds the elements in the protocol's binary form. `contents` may be NULL. */
bool td_contents_to_binary(const td_contents *contents, const char *datatype, td_buf *out,
                           td_error *err);
/* Adds them as a JSON list, with BYTES in base64 as TorchServe has them. */
bool td_contents_to_json(const td_contents *contents, const char *datatype, td_buf *out,
                         td_error *err);
/* From a JSON list, flat or nested. A BYTES element is its JSON text, as in TorchServe. */
td_contents *td_contents_from_json(td_arena *arena, const json_t *data, const char *datatype,
                                   td_error *err);
