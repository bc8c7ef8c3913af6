/* The C face of libtorch's TorchScript interpreter. Its C++ has no stable ABI, so shim.cpp is a
 * library of its own, opened only once the torch that was found proves to be the one that it was
 * built for. */
#pragma once

#include <stdbool.h>
#include <torchd/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ts_module ts_module;

typedef struct {
    const char *path;
    uint32_t threads;
    int32_t gpu_id; /* or TD_ON_CPU */
    bool optimize;
} ts_options;

/* A parameter of `forward`. */
typedef struct {
    const char *name, *type;
    td_dtype dtype; /* TD_ANY_TYPE for a tensor; a number's type; 0 for anything else */
    bool has_default;
} ts_parameter;

/* What `forward` returns is flattened: keys, fields and places, joined by dots, name its parts. */
typedef struct {
    const ts_parameter *parameters;
    size_t parameter_count;
    const char *const *results;
    size_t result_count; /* 0 if only a run can tell */
} ts_signature;

typedef struct {
    const char *name;
    td_tensor tensor;
} ts_result;

typedef struct {
    /* The signature lasts as long as the module. Close `*module` even after a failure. */
    td_plugin_status (*open)(td_plugin_host *host, const ts_options *options, ts_module **module,
                             ts_signature *signature);
    /* An argument for each parameter; NULL takes its default. Results last until the next run. */
    td_plugin_status (*run)(ts_module *module, const td_tensor *const *arguments,
                            const ts_result **results, size_t *count);
    void (*close)(ts_module *module);
} ts_shim;

__attribute__((visibility("default"))) extern const ts_shim torchd_torchscript_shim;

#ifdef __cplusplus
}
#endif
