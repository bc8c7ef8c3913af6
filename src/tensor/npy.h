/* NumPy's .npy files, versions 1 to 3. */
#pragma once

#include "tensor/tensor.h"

bool td_npy_sniff(td_str file);
/* Into `t`, converting from the file's type unless its own is TD_ANY_TYPE. Its data may point
 * into `file`. */
bool td_npy_read(td_str file, td_tensor *t, td_arena *arena, td_error *err);
