#include "tensor/signature.h"

#include <inttypes.h>
#include <stdlib.h>

static void specs_fini(td_specs *specs) {
    free(specs->items);
    td_arena_fini(&specs->names);
    *specs = (td_specs){0};
}

void td_signature_fini(td_signature *signature) {
    specs_fini(&signature->inputs);
    specs_fini(&signature->outputs);
}

static bool check_spec(const td_specs *specs, const td_tensor_spec *spec, td_error *err) {
    td_str name = td_str_of(spec->name);
    if (specs->count == TD_MAX_SPECS)
        return td_fail(err, TD_INVALID, "the limit is %d of them", TD_MAX_SPECS);
    if (!name.len || name.len > TD_MAX_NAME_BYTES || !td_str_is_utf8(name))
        return td_fail(err, TD_INVALID, "its name must be 1 to %d bytes of UTF-8",
                       TD_MAX_NAME_BYTES);
    if (td_specs_find(specs, name)) return td_fail(err, TD_INVALID, "its name is taken");
    if (!td_dtype_about(spec->dtype) && spec->dtype != TD_ANY_TYPE)
        return td_fail(err, TD_INVALID, "%d is not a data type", (int)spec->dtype);
    if (spec->rank < TD_ANY_RANK || spec->rank > TD_MAX_RANK)
        return td_fail(err, TD_INVALID, "it has %d dimensions, and the limit is %d", spec->rank,
                       TD_MAX_RANK);
    for (int i = 0; i < spec->rank; i++)
        if (spec->shape[i] < TD_ANY_SIZE)
            return td_fail(err, TD_INVALID, "%" PRId64 " is not a size", spec->shape[i]);
    return true;
}

bool td_specs_add(td_specs *specs, const td_tensor_spec *spec, td_error *err) {
    if (!check_spec(specs, spec, err)) return false;
    specs->items = td_realloc(specs->items, (specs->count + 1) * sizeof *specs->items);
    td_tensor_spec *copy = &specs->items[specs->count++];
    *copy = (td_tensor_spec){.size = sizeof *copy, .dtype = spec->dtype, .rank = spec->rank};
    copy->name = td_arena_copy(&specs->names, td_str_of(spec->name)).ptr;
    for (int i = 0; i < spec->rank; i++) {
        td_str name = td_str_of(spec->dimension_names[i]);
        copy->shape[i] = spec->shape[i];
        if (name.len && spec->shape[i] == TD_ANY_SIZE)
            copy->dimension_names[i] = td_arena_copy(&specs->names, name).ptr;
    }
    return true;
}

const td_tensor_spec *td_specs_find(const td_specs *specs, td_str name) {
    for (size_t i = 0; i < specs->count; i++)
        if (td_str_is(name, specs->items[i].name)) return &specs->items[i];
    return NULL;
}

static td_shape_text shape_of(const td_tensor_spec *spec) {
    if (spec->rank == TD_ANY_RANK) return (td_shape_text){"of any shape"};
    return td_shape_text_of(spec->shape, spec->rank);
}

bool td_specs_explain(const td_specs *specs, const char *what, td_error *err) {
    td_buf list = {0};
    for (size_t i = 0; i < specs->count; i++) {
        const td_tensor_spec *spec = &specs->items[i];
        td_buf_printf(&list, "%s'%s' (%s %s)", i ? ", " : "", spec->name,
                      td_dtype_name(spec->dtype), shape_of(spec).text);
    }
    td_fail(err, TD_INVALID, "%s; the model's %s: %s", err->message, what,
            list.len ? td_buf_cstr(&list) : "none");
    td_buf_fini(&list);
    return false;
}

bool td_spec_blame(const td_tensor_spec *spec, td_error *err) {
    return td_error_prefix(err, "input '%s' must be %s %s, but ", spec->name,
                           td_dtype_name(spec->dtype), shape_of(spec).text);
}

bool td_spec_fits(const td_tensor_spec *spec, const td_tensor *t) {
    if (spec->rank != TD_ANY_RANK && spec->rank != t->rank) return false;
    for (int i = 0; i < spec->rank; i++)
        if (spec->shape[i] != TD_ANY_SIZE && spec->shape[i] != t->shape[i]) return false;
    return true;
}

bool td_spec_check(const td_tensor_spec *spec, const td_tensor *t, td_error *err) {
    return td_spec_fits(spec, t) ||
           td_fail(err, TD_INVALID, "its shape is %s", td_shape_text_of(t->shape, t->rank).text);
}

td_tensor *td_inputs_claim(const td_specs *specs, td_tensor *inputs, td_str name, td_error *err) {
    const td_tensor_spec *spec = td_specs_find(specs, name);
    if (!spec) {
        td_fail(err, TD_INVALID, "there is no input '%.*s'", TD_NAME_ARG(name));
        td_specs_explain(specs, "inputs", err);
        return NULL;
    }
    td_tensor *input = &inputs[spec - specs->items];
    if (input->data) {
        td_fail(err, TD_INVALID, "input '%s' is given twice", spec->name);
        return NULL;
    }
    *input = td_tensor_of(spec->dtype);
    return input;
}

bool td_inputs_complete(const td_specs *specs, const td_tensor *inputs, td_error *err) {
    for (size_t i = 0; i < specs->count; i++) {
        if (inputs[i].data) continue;
        td_fail(err, TD_INVALID, "input '%s' is missing", specs->items[i].name);
        return td_specs_explain(specs, "inputs", err);
    }
    return true;
}

static bool same_name(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

/* The first dimension that is called `name`, which the caller knows to exist. */
static size_t first_use(const td_specs *specs, const char *name, int *dimension) {
    for (size_t i = 0;; i++)
        for (*dimension = 0; *dimension < specs->items[i].rank; ++*dimension)
            if (same_name(specs->items[i].dimension_names[*dimension], name)) return i;
}

bool td_inputs_agree(const td_specs *specs, const td_tensor *inputs, td_error *err) {
    for (size_t i = 0; i < specs->count; i++) {
        for (int d = 0; d < specs->items[i].rank; d++) {
            const char *name = specs->items[i].dimension_names[d];
            if (!name) continue;
            int first_d;
            size_t first = first_use(specs, name, &first_d);
            if (inputs[first].shape[first_d] == inputs[i].shape[d]) continue;
            return td_fail(err, TD_INVALID,
                           "dimension '%s' must have one size, but it is %" PRId64
                           " in input '%s' and %" PRId64 " in input '%s'",
                           name, inputs[first].shape[first_d], specs->items[first].name,
                           inputs[i].shape[d], specs->items[i].name);
        }
    }
    return true;
}

/* The first name that the list gives to a first dimension, or NULL. */
static const char *rows_name(const td_specs *specs) {
    for (size_t i = 0; i < specs->count; i++)
        if (specs->items[i].dimension_names[0]) return specs->items[i].dimension_names[0];
    return NULL;
}

/* Its plug-in learns what it is only by running the model. */
static bool is_unknown(const td_tensor_spec *output) {
    return output->dtype == TD_ANY_TYPE && output->rank == TD_ANY_RANK;
}

bool td_signature_has_rows(const td_signature *signature, const td_tensor_spec *output) {
    if (is_unknown(output)) return true;
    if (output->rank < 1 || signature->inputs.count == 0) return false;
    if (output->shape[0] != TD_ANY_SIZE)
        return output->shape[0] == signature->inputs.items[0].shape[0];
    const char *theirs = rows_name(&signature->inputs), *ours = output->dimension_names[0];
    return !theirs || !ours || same_name(theirs, ours);
}

static bool specs_joinable(const td_specs *specs, const char *rows, td_error *why) {
    for (size_t i = 0; i < specs->count; i++) {
        const td_tensor_spec *spec = &specs->items[i];
        const char *first = spec->dimension_names[0];
        if (is_unknown(spec)) continue; /* each joined run is checked for its rows */
        if (spec->rank < 1 || spec->shape[0] != TD_ANY_SIZE)
            return td_fail(why, TD_INVALID, "'%s' has no free first dimension", spec->name);
        if (first && rows && !same_name(first, rows))
            return td_fail(why, TD_INVALID, "the first dimension of '%s' is '%s', not '%s'",
                           spec->name, first, rows);
        for (int d = 1; d < spec->rank; d++)
            if (same_name(spec->dimension_names[d], rows))
                return td_fail(why, TD_INVALID, "'%s' has '%s' as a later dimension too",
                               spec->name, rows);
    }
    return true;
}

bool td_signature_joinable(const td_signature *signature, td_error *why) {
    if (signature->inputs.count == 0) return td_fail(why, TD_INVALID, "the model has no inputs");
    for (size_t i = 0; i < signature->inputs.count; i++)
        if (signature->inputs.items[i].dtype == TD_ANY_TYPE)
            return td_fail(why, TD_INVALID,
                           "'%s' has no declared type; list `inputs` in the model's YAML",
                           signature->inputs.items[i].name);
    const char *rows = rows_name(&signature->inputs);
    if (!rows) rows = rows_name(&signature->outputs);
    return specs_joinable(&signature->inputs, rows, why) &&
           specs_joinable(&signature->outputs, rows, why);
}
