/* What a model takes and gives, and the checks of a request against it. */
#pragma once

#include "base/buf.h"
#include "tensor/tensor.h"

enum { TD_MAX_SPECS = 1024, TD_MAX_NAME_BYTES = 1024 };

/* The inputs or the outputs. All zeros is an empty list. */
typedef struct {
    td_tensor_spec *items;
    size_t count;
    td_arena names;
} td_specs;

typedef struct {
    td_specs inputs, outputs;
} td_signature;

void td_signature_fini(td_signature *signature);

/* Checks and copies `spec`. */
bool td_specs_add(td_specs *specs, const td_tensor_spec *spec, td_error *err);
/* NULL if there is none. */
const td_tensor_spec *td_specs_find(const td_specs *specs, td_str name);
/* Ends the message in `err` with the list, which `what` names ("inputs"). Returns false. */
bool td_specs_explain(const td_specs *specs, const char *what, td_error *err);

/* Puts "input 'x' must be FP32 [-1, 64], but " before the clause in `err`. Returns false. */
bool td_spec_blame(const td_tensor_spec *spec, td_error *err);
bool td_spec_fits(const td_tensor_spec *spec, const td_tensor *t);
/* The same, with a clause on failure. */
bool td_spec_check(const td_tensor_spec *spec, const td_tensor *t, td_error *err);

/* For a runtime that learns the type only when it runs, `otherwise`. */
static inline td_dtype td_spec_type_or(const td_tensor_spec *spec, td_dtype otherwise) {
    return td_dtype_about(spec->dtype) ? spec->dtype : otherwise;
}

/* A request's inputs are an array in the signature's order; one not yet given has no data.
 * Returns the place of the input called `name`; NULL if the model has none, or it is taken. */
td_tensor *td_inputs_claim(const td_specs *specs, td_tensor *inputs, td_str name, td_error *err);
bool td_inputs_complete(const td_specs *specs, const td_tensor *inputs, td_error *err);
/* Whether dimensions that share a name also share a size. */
bool td_inputs_agree(const td_specs *specs, const td_tensor *inputs, td_error *err);

/* Whether the signature allows that the output's first dimension is the inputs' first. */
bool td_signature_has_rows(const td_signature *signature, const td_tensor_spec *output);
/* Whether the signature allows joining requests along the first dimension; if not, why. */
bool td_signature_joinable(const td_signature *signature, td_error *why);

/* The arguments of a "%.*s" for a name that a client sent. */
#define TD_NAME_ARG(s) (int)TD_MIN((s).len, (size_t)100), ((s).ptr ? (s).ptr : "")
