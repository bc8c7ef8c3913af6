#include "tensors.h"

#include <stdlib.h>
#include <string.h>

void aoti_strides(const td_tensor *t, bool channels_last, int64_t *strides) {
    int64_t step = 1;
    for (int turn = 0; turn < t->rank; turn++) {
        int at = t->rank - 1 - turn;
        if (channels_last && at > 0) at = turn == 0 ? 1 : at + 1;
        strides[at] = step;
        step *= t->shape[at] ? t->shape[at] : 1;
    }
}

static size_t bytes_of(const td_tensor *t) {
    size_t bytes = aoti_dtype_bytes(t->dtype);
    for (int i = 0; i < t->rank; i++) bytes *= (size_t)t->shape[i];
    return bytes;
}

/* torch does the copies that change the layout or the device. */
static bool copy_through_view(const aoti_shim *shim, const td_tensor *t, aoti_tensor *theirs,
                              bool to_theirs) {
    int64_t strides[TD_MAX_RANK];
    aoti_strides(t, false, strides);
    aoti_tensor *view = NULL;
    bool ok = !shim->create_tensor_from_blob(t->data, t->rank, t->shape, strides, 0,
                                             shim->dtypes[t->dtype], shim->cpu, 0, &view) &&
              !(to_theirs ? shim->copy_(theirs, view, 0) : shim->copy_(view, theirs, 0));
    aoti_tensors_release(shim, &view, 1);
    return ok;
}

static td_plugin_status fill(const aoti_shim *shim, const td_tensor *t, bool same_layout,
                             aoti_tensor *made) {
    void *data;
    if (same_layout && !shim->get_data_ptr(made, &data))
        memcpy(data, t->data, bytes_of(t));
    else if (!copy_through_view(shim, t, made, true))
        return aoti_shim_fail(shim, "copy an input");
    return TD_PLUGIN_OK;
}

td_plugin_status aoti_tensor_from(const aoti_shim *shim, const td_tensor *t, bool channels_last,
                                  aoti_tensor **made) {
    if (t->dtype == TD_BYTES || shim->dtypes[t->dtype] < 0)
        return shim->host->fail(shim->host, TD_PLUGIN_BAD_INPUT,
                                "an input is text, or of a type that torch %s lacks",
                                shim->torch.version);
    int64_t strides[TD_MAX_RANK];
    aoti_strides(t, channels_last, strides);
    bool on_cpu = shim->gpu_id == TD_ON_CPU;
    if (shim->empty_strided(t->rank, t->shape, strides, shim->dtypes[t->dtype],
                            on_cpu ? shim->cpu : shim->cuda, on_cpu ? 0 : shim->gpu_id, made))
        return aoti_shim_fail(shim, "allocate an input");
    size_t bytes = bytes_of(t);
    if (!bytes) return TD_PLUGIN_OK;
    if (t->data) return fill(shim, t, on_cpu && !channels_last, *made);
    td_tensor zeros = *t;
    void *data = calloc(1, bytes);
    if (!data) return shim->host->fail(shim->host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for zeros");
    zeros.data = data;
    td_plugin_status status = fill(shim, &zeros, on_cpu, *made);
    free(data);
    return status;
}

td_plugin_status aoti_tensor_describe(const aoti_shim *shim, aoti_tensor *from, td_tensor *t) {
    int64_t rank;
    int32_t dtype;
    const int64_t *shape;
    if (!from)
        return shim->host->fail(shim->host, TD_PLUGIN_FAILED,
                                "an output is None; export a model that returns only tensors");
    if (shim->get_dim(from, &rank) || shim->get_sizes(from, &shape) ||
        shim->get_dtype(from, &dtype))
        return aoti_shim_fail(shim, "describe an output");
    t->dtype = TD_BOOL;
    while (t->dtype < TD_BYTES && shim->dtypes[t->dtype] != dtype) t->dtype++;
    if (t->dtype == TD_BYTES || rank > TD_MAX_RANK)
        return shim->host->fail(shim->host, TD_PLUGIN_FAILED,
                                "an output is complex, an 8-bit float or over %d dimensions, and "
                                "cannot be sent; convert it in the model",
                                TD_MAX_RANK);
    t->rank = (int32_t)rank;
    for (int i = 0; i < t->rank; i++) t->shape[i] = shape[i];
    return TD_PLUGIN_OK;
}

static bool lies_as_ours(const aoti_shim *shim, aoti_tensor *from, const td_tensor *t) {
    int32_t device;
    const int64_t *theirs;
    int64_t ours[TD_MAX_RANK];
    if (shim->get_device_type(from, &device) || shim->get_strides(from, &theirs)) return false;
    aoti_strides(t, false, ours);
    for (int i = 0; i < t->rank; i++)
        if (t->shape[i] > 1 && theirs[i] != ours[i]) return false;
    return device == shim->cpu;
}

td_plugin_status aoti_tensor_read(const aoti_shim *shim, aoti_tensor *from, td_tensor *t) {
    td_plugin_status status = aoti_tensor_describe(shim, from, t);
    if (status || !bytes_of(t)) return status;
    void *data;
    if (lies_as_ours(shim, from, t) && !shim->get_data_ptr(from, &data)) {
        t->data = data;
        return TD_PLUGIN_OK;
    }
    t->data = shim->host->allocate(shim->host, bytes_of(t));
    return copy_through_view(shim, t, from, false) ? TD_PLUGIN_OK
                                                   : aoti_shim_fail(shim, "copy an output");
}

void aoti_tensors_release(const aoti_shim *shim, aoti_tensor **tensors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (tensors[i]) shim->delete_tensor_object(tensors[i]);
        tensors[i] = NULL;
    }
}
