#include "model.h"

#include <stdlib.h>
#include <string.h>

#include "tensors.h"

/* If `zero_rows` is not 0, that many rows of zeros stand in for the inputs' own. */
static td_plugin_status run_on(aoti_model *model, aoti_container *container,
                               const td_tensor *const *inputs, int64_t zero_rows) {
    td_plugin_status status = TD_PLUGIN_OK;
    aoti_tensors_release(&model->shim, model->results, container->output_count);
    for (size_t i = 0; !status && i < model->inputs.count; i++) {
        td_tensor t = *inputs[i];
        if (zero_rows) {
            t.shape[0] = zero_rows;
            t.data = NULL;
        }
        status = aoti_tensor_from(&model->shim, &t, model->inputs.items[i].channels_last,
                                  &model->arguments[i]);
    }
    if (!status) return aoti_container_run(container, model->arguments, model->results);
    aoti_tensors_release(&model->shim, model->arguments, model->inputs.count);
    return status;
}

static bool is_one_row(const aoti_model *model, const td_tensor *const *inputs) {
    for (size_t i = 0; i < model->inputs.count; i++)
        if (inputs[i]->rank > 0 && inputs[i]->shape[0] != 1) return false;
    return true;
}

static bool is_approved(const aoti_model *model, const td_tensor *const *inputs) {
    for (size_t i = 0; i < model->inputs.count; i++) {
        const td_tensor *a = inputs[i], *b = &model->approved[i];
        if (a->dtype != b->dtype || a->rank != b->rank ||
            memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) != 0)
            return false;
    }
    return model->unchecked.handle != NULL;
}

/* Two sizes must pass to show that the first dimension is free. */
static td_plugin_status approve(aoti_model *model, const td_tensor *const *inputs) {
    td_plugin_status status = run_on(model, &model->container, inputs, 2);
    if (!status) status = run_on(model, &model->container, inputs, 3);
    if (!status && !model->unchecked.handle) {
        status = aoti_container_open(&model->unchecked, &model->shim, &model->package, true);
        if (status) aoti_container_close(&model->unchecked);
    }
    for (size_t i = 0; !status && i < model->inputs.count; i++) {
        model->approved[i] = *inputs[i];
        model->approved[i].data = NULL;
    }
    return status;
}

td_plugin_status aoti_model_run(aoti_model *model, const td_tensor *const *inputs) {
    td_plugin_status status = aoti_inputs_check(&model->inputs, model->shim.host, inputs);
    if (status) return status;
    if (!is_approved(model, inputs)) {
        status = run_on(model, &model->container, inputs, 0);
        if (status != TD_PLUGIN_CANNOT_RUN || !is_one_row(model, inputs) ||
            !aoti_container_may_want_rows(&model->container))
            return status;
        status = approve(model, inputs);
    }
    return status ? status : run_on(model, &model->unchecked, inputs, 0);
}

void aoti_model_close(aoti_model *model) {
    if (model->results)
        aoti_tensors_release(&model->shim, model->results, model->container.output_count);
    aoti_container_close(&model->unchecked);
    aoti_container_close(&model->container);
    aoti_package_close(&model->package);
    free(model->inputs.items);
    free(model->arguments);
    free(model->results);
    free(model->approved);
}
