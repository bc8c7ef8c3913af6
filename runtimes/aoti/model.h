/* A loaded model, and the way that a run is kept from inputs that do not fit.
 *
 * If the package told us all about its inputs, we check them. Otherwise the library is made to,
 * and its checks have a flaw: they refuse one row where the first dimension is free. So one row of
 * a shape that passes with more runs on a second copy of the library, which checks nothing. */
#pragma once

#include "container.h"
#include "inputs.h"

/* All zeros may be given to `aoti_model_close`. */
typedef struct {
    aoti_package package;
    aoti_shim shim;
    aoti_container container, unchecked;
    aoti_inputs inputs;
    aoti_tensor **arguments;
    aoti_tensor **results; /* of the last run */
    td_tensor *approved;   /* the last inputs of one row that passed with more, without data */
} aoti_model;

/* Leaves the outputs in `results`. Inputs that have no data are zeros. */
td_plugin_status aoti_model_run(aoti_model *model, const td_tensor *const *inputs);
void aoti_model_close(aoti_model *model);
