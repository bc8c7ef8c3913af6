/* Between torchd's tensors and ONNX Runtime's values. */
#pragma once

#include "ort.h"

/* An element type and a shape. `name` is for messages. */
bool onnx_read_type(ort_library *ort, const ort_tensor_type *type, const char *name, td_tensor *t);

/* The value borrows the tensor's numbers. The caller releases it, even after a failure. */
bool onnx_wrap(ort_library *ort, const ort_memory *memory, const td_tensor *t, const char *name,
               ort_value **value);
/* The tensor borrows the value's numbers. */
bool onnx_unwrap(ort_library *ort, ort_value *value, const char *name, td_tensor *t);
/* A sequence of maps with the same keys, as scikit-learn's classifiers give, becomes a matrix with
 * a row for each map. */
bool onnx_unwrap_maps(ort_library *ort, const ort_value *sequence, const char *name, td_tensor *t);
