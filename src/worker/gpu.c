#include "worker/gpu.h"

#include <dlfcn.h>

enum { CUDA_ERROR_NO_DEVICE = 100 };

static bool is_present(int gpu_id, td_error *err) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!driver)
        return td_fail(err, TD_INVALID_MODEL, "NVIDIA's driver does not load (%s)", dlerror());
    int (*init)(unsigned) = (int (*)(unsigned))dlsym(driver, "cuInit");
    int (*count_devices)(int *) = (int (*)(int *))dlsym(driver, "cuDeviceGetCount");
    if (!init || !count_devices)
        return td_fail(err, TD_INVALID_MODEL, "libcuda.so.1 is not NVIDIA's driver");
    int count = 0, code = init(0);
    if (!code) code = count_devices(&count);
    if (code && code != CUDA_ERROR_NO_DEVICE)
        return td_fail(err, TD_INVALID_MODEL, "NVIDIA's driver gives CUDA error %d", code);
    return gpu_id < count ||
           td_fail(err, TD_INVALID_MODEL, "the number of visible GPUs is %d", count);
}

bool td_gpu_choose(td_worker_host *host, td_plugin_load_args *args, td_error *err) {
    const td_worker_config *config = host->config;
    args->gpu_id = config->gpu_id;
    args->gpu_required = config->gpu_required;
    if (config->gpu_id == TD_ON_CPU || is_present(config->gpu_id, err)) return true;
    if (config->gpu_required)
        return td_fail(err, TD_INVALID_MODEL,
                       "GPU %d was asked for, but %s; check nvidia-smi and CUDA_VISIBLE_DEVICES, "
                       "or set `deviceType: cpu`",
                       config->gpu_id, err->message);
    host->services.log(&host->services, TD_PLUGIN_WARN, "running on the CPU, not GPU %d: %s",
                       config->gpu_id, err->message);
    args->gpu_id = TD_ON_CPU;
    return true;
}
