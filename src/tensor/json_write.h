/* Tensors as JSON. Strings must be UTF-8: ask td_json_can_write first. */
#pragma once

#include "tensor/tensor.h"
#include "tensor/writer.h"

bool td_json_can_write(const td_tensor *t);

void td_json_write_string(td_writer *w, td_str text);
void td_json_write_count(td_writer *w, uint64_t count);
/* Nested as its shape. A last dimension with keys becomes an object. */
void td_json_write_nested(td_writer *w, const td_tensor *t);
/* One array of all elements. */
void td_json_write_flat(td_writer *w, const td_tensor *t);
