/* The entries of torch's stable C shim that we call, so that building needs no torch and any
 * release can run. Each returns 0 on success. */
#pragma once

#include <stdbool.h>

#include "../torch/libtorch.h"

typedef struct aoti_tensor aoti_tensor;

typedef struct {
    td_plugin_host *host;
    torch_library torch;
    int32_t dtypes[TD_BYTES]; /* torch's number for each of ours; -1 if this release has none */
    int32_t cpu, cuda;        /* its numbers for the kinds of device */
    int32_t gpu_id;           /* where the model's tensors live, or TD_ON_CPU */

    int32_t (*empty_strided)(int64_t rank, const int64_t *shape, const int64_t *strides,
                             int32_t dtype, int32_t device, int32_t index, aoti_tensor **);
    int32_t (*create_tensor_from_blob)(const void *data, int64_t rank, const int64_t *shape,
                                       const int64_t *strides, int64_t offset, int32_t dtype,
                                       int32_t device, int32_t index, aoti_tensor **);
    int32_t (*delete_tensor_object)(aoti_tensor *);
    int32_t (*copy_)(aoti_tensor *to, aoti_tensor *from, int32_t non_blocking);
    int32_t (*get_data_ptr)(aoti_tensor *, void **);
    int32_t (*get_dim)(aoti_tensor *, int64_t *);
    int32_t (*get_sizes)(aoti_tensor *, const int64_t **);
    int32_t (*get_strides)(aoti_tensor *, const int64_t **);
    int32_t (*get_dtype)(aoti_tensor *, int32_t *);
    int32_t (*get_device_type)(aoti_tensor *, int32_t *);
    int32_t (*device_type_cpu)(void);
    int32_t (*device_type_cuda)(void);
    const char *(*last_error)(void); /* NULL in older releases, which only log it */
} aoti_shim;

td_plugin_status aoti_shim_open(aoti_shim *shim, td_plugin_host *host, uint32_t threads);
/* Fails with what torch says of the call that just failed. */
td_plugin_status aoti_shim_fail(const aoti_shim *shim, const char *doing);

/* By torch's name for it, such as "float32"; TD_ANY_TYPE if it is none of ours. */
td_dtype aoti_dtype_named(const char *name);
size_t aoti_dtype_bytes(td_dtype dtype);
