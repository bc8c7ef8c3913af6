/* Element types, and checked conversion of single numbers between them. */
#pragma once

#include <torchd/plugin.h>

#include "base/str.h"

typedef enum {
    TD_FAMILY_BOOL,
    TD_FAMILY_UNSIGNED,
    TD_FAMILY_SIGNED,
    TD_FAMILY_FLOAT,
    TD_FAMILY_BYTES,
} td_dtype_family;

typedef struct {
    const char *name; /* the Open Inference Protocol's */
    size_t bytes;     /* of one element in memory */
    td_dtype_family family;
    uint64_t max;     /* of an integer type */
    double tolerance; /* how far rounding may move a model's result, relative to its largest */
} td_dtype_info;

/* A number as it was written, before it has a type. */
typedef struct {
    enum { TD_NUMBER_SIGNED, TD_NUMBER_UNSIGNED, TD_NUMBER_REAL } kind;
    union {
        int64_t i;
        uint64_t u;
        double real;
    };
} td_number;

/* NULL if `dtype` is none of ours. */
const td_dtype_info *td_dtype_about(td_dtype dtype);
/* For a spec's type, which may be TD_ANY_TYPE. */
const char *td_dtype_name(td_dtype dtype);
bool td_dtype_find(td_dtype_family family, size_t bytes, td_dtype *dtype);

/* These two are not for BYTES, and need no alignment. */
td_number td_dtype_load(td_dtype dtype, const void *from);
/* Floats are rounded to the nearest. Returns NULL, or why the type cannot hold the number. */
const char *td_dtype_store(td_dtype dtype, td_number number, void *to);

double td_number_real(td_number number);
