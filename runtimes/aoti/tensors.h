/* Between the host's tensors and torch's. */
#pragma once

#include "shim.h"

/* A dense tensor's strides, in elements. Channels-last needs 3 dimensions or more. */
void aoti_strides(const td_tensor *t, bool channels_last, int64_t *strides);

/* A copy on the model's device, since a model may write to its inputs and the host may run them
 * again. Zeros if `t` has no data. Release `*made` even after a failure. */
td_plugin_status aoti_tensor_from(const aoti_shim *shim, const td_tensor *t, bool channels_last,
                                  aoti_tensor **made);
/* Sets the type and shape of `t`. */
td_plugin_status aoti_tensor_describe(const aoti_shim *shim, aoti_tensor *from, td_tensor *t);
/* Sets its data too, which may be `from`'s own. In `run` only. */
td_plugin_status aoti_tensor_read(const aoti_shim *shim, aoti_tensor *from, td_tensor *t);
/* Leaves each NULL, as some may be already. */
void aoti_tensors_release(const aoti_shim *shim, aoti_tensor **tensors, size_t count);
