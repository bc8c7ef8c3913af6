/* A request of the Open Inference Protocol whose one input is BYTES with one element, under any
 * name. That element is what a prediction would have had as its body: an image, or a prompt. */
#pragma once

#include "tensor/oip.h"
#include "wire/wire.h"

typedef struct {
    td_str json, binary;
    const char *input_name;
} td_wrapped;

/* The one output, `output`, of a model that answers with something other than its tensors. */
extern const td_specs td_wrapped_bytes, td_wrapped_floats;

/* False if the request is of another sort. */
bool td_wrapped_find(td_wrapped *w, const td_wire_request *request, const td_input *parts,
                     td_json_reader *reader);
/* What it gives lives as long as the reader's arena and the request. */
bool td_wrapped_read(const td_wrapped *w, const td_specs *outputs, td_json_reader *reader,
                     td_str *payload, td_oip_request *oip, td_error *err);
/* The value of `td_wrapped_bytes`. It borrows `element`. */
td_tensor td_wrapped_answer(const td_plugin_bytes *element);
