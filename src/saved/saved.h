/* One tensor in the format of torch.save and of C++'s torch::pickle_save: a zip that holds a
 * pickle, which describes a view, and the bytes of the storage that it views.
 *
 * Files are untrusted, and nothing in them is run. Failures are clauses, as in tensor/tensor.h. */
#pragma once

#include "tensor/tensor.h"
#include "tensor/writer.h"

/* A view may repeat its storage's elements, as expand() does, up to this many bytes. */
#define TD_SAVED_MAX_EXPANDED_BYTES ((size_t)64 << 20)

/* Into `t`, converting to its type if it has one. Its data may point into `file`. */
bool td_saved_read(td_str file, td_tensor *t, td_arena *arena, td_error *err);
/* What torch.load reads with weights_only. */
bool td_saved_write(td_writer *w, const td_tensor *t, td_error *err);
