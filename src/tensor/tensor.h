/* Operations on the plug-in interface's tensors. A tensor borrows its data; functions that make
 * data put it in the caller's arena.
 *
 * Here and in the codecs, a failure is TD_INVALID with a clause such as "its shape is [3]", which
 * td_spec_blame completes. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "tensor/dtype.h"

#define TD_MAX_ELEMENTS ((size_t)1 << 28)
/* For the product of an empty tensor's other sizes. They cost a client no bytes, and cost a model
 * memory and time all the same. */
#define TD_MAX_EMPTY_PLACES ((size_t)1 << 20)

typedef struct {
    char text[TD_MAX_RANK * 22 + 3];
} td_shape_text;

/* "[1, 64]" */
td_shape_text td_shape_text_of(const int64_t *shape, int rank);
/* The indexes of the `at`th of the items that lie `depth` dimensions deep. */
td_shape_text td_tensor_place(const td_tensor *t, int depth, size_t at);

static inline td_tensor td_tensor_of(td_dtype dtype) {
    return (td_tensor){.size = sizeof(td_tensor), .dtype = dtype};
}

bool td_tensor_add_dimension(td_tensor *t, int64_t size, td_error *err);
/* Rank, signs and the two limits. The functions below need a tensor that has passed. */
bool td_tensor_check_shape(const td_tensor *t, td_error *err);

size_t td_tensor_count(const td_tensor *t);
size_t td_tensor_bytes(const td_tensor *t);
/* Gives the tensor data, not zeroed, and returns it. */
void *td_tensor_allocate(td_tensor *t, td_arena *arena);
/* Gives the tensor bytes that came from outside, copying them only if they are not aligned. */
bool td_tensor_adopt(td_tensor *t, const void *bytes, td_arena *arena, td_error *err);
/* Converts `number` into element `at` of `data`, which is what td_tensor_allocate returned. */
bool td_tensor_store(const td_tensor *t, void *data, size_t at, td_number number, td_error *err);

/* A view of some rows along the first dimension. */
td_tensor td_tensor_rows(const td_tensor *t, int64_t first, int64_t count);
/* A view of one, without that dimension. */
td_tensor td_tensor_row(const td_tensor *t, int64_t place);
/* A copy that shares nothing with `t`. */
td_tensor td_tensor_clone(const td_tensor *t, td_arena *arena);

/* Whether the shapes agree from dimension `from` on. */
bool td_tensor_same_shape(const td_tensor *a, const td_tensor *b, int from);
/* For tensors of one type: the same shape, keys and elements. */
bool td_tensor_equal(const td_tensor *a, const td_tensor *b);
/* The same, but floats may differ by their type's tolerance. */
bool td_tensor_close(const td_tensor *a, const td_tensor *b);
