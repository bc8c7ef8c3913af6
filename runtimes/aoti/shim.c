#include "shim.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    size_t bytes;
} DTYPES[TD_BYTES] = {
    [TD_BOOL] = {"bool", 1},     [TD_UINT8] = {"uint8", 1},   [TD_UINT16] = {"uint16", 2},
    [TD_UINT32] = {"uint32", 4}, [TD_UINT64] = {"uint64", 8}, [TD_INT8] = {"int8", 1},
    [TD_INT16] = {"int16", 2},   [TD_INT32] = {"int32", 4},   [TD_INT64] = {"int64", 8},
    [TD_FP16] = {"float16", 2},  [TD_BF16] = {"bfloat16", 2}, [TD_FP32] = {"float32", 4},
    [TD_FP64] = {"float64", 8},
};

#define ENTRY(name) \
    { "aoti_torch_" #name, offsetof(aoti_shim, name) }

static const struct {
    const char *symbol;
    size_t offset;
} ENTRIES[] = {
    ENTRY(empty_strided),   ENTRY(create_tensor_from_blob),
    ENTRY(copy_),           ENTRY(delete_tensor_object),
    ENTRY(get_data_ptr),    ENTRY(get_dim),
    ENTRY(get_sizes),       ENTRY(get_strides),
    ENTRY(get_dtype),       ENTRY(get_device_type),
    ENTRY(device_type_cpu), ENTRY(device_type_cuda),
};

td_dtype aoti_dtype_named(const char *name) {
    for (td_dtype each = TD_BOOL; each < TD_BYTES; each++)
        if (strcmp(name, DTYPES[each].name) == 0) return each;
    return TD_ANY_TYPE;
}

size_t aoti_dtype_bytes(td_dtype dtype) {
    return DTYPES[dtype].bytes;
}

td_plugin_status aoti_shim_open(aoti_shim *shim, td_plugin_host *host, uint32_t threads) {
    *shim = (aoti_shim){.host = host, .gpu_id = TD_ON_CPU};
    td_plugin_status status = torch_library_open(&shim->torch, host, threads);
    if (status) return status;
    void *library = shim->torch.cpu;
    for (size_t i = 0; i < sizeof ENTRIES / sizeof *ENTRIES; i++) {
        void *entry = dlsym(library, ENTRIES[i].symbol);
        if (!entry)
            return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                              "torch %s in %s has no %s; install the torch that compiled the model",
                              shim->torch.version, shim->torch.folder, ENTRIES[i].symbol);
        memcpy((char *)shim + ENTRIES[i].offset, &entry, sizeof entry);
    }
    for (td_dtype each = TD_BOOL; each < TD_BYTES; each++) {
        char symbol[64];
        snprintf(symbol, sizeof symbol, "aoti_torch_dtype_%s", DTYPES[each].name);
        int32_t (*number)(void) = (int32_t(*)(void))dlsym(library, symbol);
        shim->dtypes[each] = number ? number() : -1;
    }
    shim->cpu = shim->device_type_cpu();
    shim->cuda = shim->device_type_cuda();
    shim->last_error =
        (const char *(*)(void))dlsym(library, "torch_exception_get_what_without_backtrace");
    return TD_PLUGIN_OK;
}

td_plugin_status aoti_shim_fail(const aoti_shim *shim, const char *doing) {
    const char *why = shim->last_error ? shim->last_error() : "see the server's log";
    bool memory = strstr(why, "out of memory") || strstr(why, "can't allocate memory");
    return shim->host->fail(shim->host, memory ? TD_PLUGIN_OUT_OF_MEMORY : TD_PLUGIN_FAILED,
                            "torch failed to %s: %s", doing, why);
}
