/* What a compiled model's inputs must be. Its code trusts them, and reads out of bounds otherwise.
 *
 * No entry of the library tells. But a .pt2 file holds the library's generated source, in which a
 * function check_input_N spells out each input's type, sizes, bounds and strides. */
#pragma once

#include "../torch/config.h"
#include "shim.h"

enum { AOTI_SYMBOL_BYTES = 16 };

typedef struct {
    td_tensor_spec spec;
    int64_t least[TD_MAX_RANK], most[TD_MAX_RANK]; /* of free sizes */
    char symbols[TD_MAX_RANK][AOTI_SYMBOL_BYTES];  /* what `dimension_names` point to */
    bool channels_last;
} aoti_input;

typedef struct {
    aoti_input *items;
    size_t count;
    bool complete; /* whatever passes aoti_inputs_check is safe to run */
} aoti_inputs;

/* Fills `items`, which the caller gives zeroed. `source` may be NULL. */
td_plugin_status aoti_inputs_learn(aoti_inputs *inputs, td_plugin_host *host, const char *source);
/* Adds what the YAML says, which must not contradict the package. */
td_plugin_status aoti_inputs_refine(aoti_inputs *inputs, td_plugin_host *host,
                                    const torch_specs *yaml);
/* The checks that specs cannot express, or that the host makes only after a failure. */
td_plugin_status aoti_inputs_check(const aoti_inputs *inputs, td_plugin_host *host,
                                   const td_tensor *const *tensors);
/* A small tensor that fits, with no data. */
td_tensor aoti_input_sample(const aoti_input *input);
