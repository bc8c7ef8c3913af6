/* torch's names for our element types. */
#pragma once

#include "tensor/dtype.h"

/* A type with no storage class of its own is saved untyped, with the dtype's name beside it. */
typedef struct {
    const char *storage, *dtype;
} td_torch_type;

static const td_torch_type TD_TORCH_TYPES[TD_BYTES] = {
    [TD_BOOL] = {"BoolStorage", "bool"},
    [TD_UINT8] = {"ByteStorage", "uint8"},
    [TD_UINT16] = {NULL, "uint16"},
    [TD_UINT32] = {NULL, "uint32"},
    [TD_UINT64] = {NULL, "uint64"},
    [TD_INT8] = {"CharStorage", "int8"},
    [TD_INT16] = {"ShortStorage", "int16"},
    [TD_INT32] = {"IntStorage", "int32"},
    [TD_INT64] = {"LongStorage", "int64"},
    [TD_FP16] = {"HalfStorage", "float16"},
    [TD_BF16] = {"BFloat16Storage", "bfloat16"},
    [TD_FP32] = {"FloatStorage", "float32"},
    [TD_FP64] = {"DoubleStorage", "float64"},
};
