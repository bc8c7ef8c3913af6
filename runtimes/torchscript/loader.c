#include "loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "../torch/libtorch.h"

#define MEND                                                                                       \
    "build torchd where the workers' torch is installed (make TORCH=.../site-packages/torch), or " \
    "convert the model with `torchd export`"

/* The version of torch that the shim was built for; "" if the build left it out. */
static const char BUILT_FOR[] = TORCHD_SHIM_TORCH;

static td_plugin_status choose_device(td_plugin_host *host, const td_plugin_load_args *args,
                                      const torch_library *torch, int32_t *gpu_id) {
    *gpu_id = args->gpu_id;
    if (args->gpu_id == TD_ON_CPU) return TD_PLUGIN_OK;
    const char *problem = torch_library_add_cuda(torch);
    if (!problem) {
        host->log(host, TD_PLUGIN_INFO, "running on GPU %d", args->gpu_id);
        return TD_PLUGIN_OK;
    }
    if (args->gpu_required)
        return host->fail(host, TD_PLUGIN_FAILED,
                          "GPU %d was asked for, but %s; install a CUDA build of torch, or set "
                          "`deviceType: cpu`",
                          args->gpu_id, problem);
    host->log(host, TD_PLUGIN_WARN, "running on the CPU, not GPU %d: %s", args->gpu_id, problem);
    *gpu_id = TD_ON_CPU;
    return TD_PLUGIN_OK;
}

td_plugin_status ts_shim_open(td_plugin_host *host, const td_plugin_load_args *args,
                              const ts_shim **shim, int32_t *gpu_id) {
    if (!*BUILT_FOR)
        return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                          "this torchd was built without TorchScript; " MEND);
    torch_library torch;
    td_plugin_status status = torch_library_open(&torch, host, args->threads);
    if (status) return status;
    if (strcmp(torch.version, BUILT_FOR) != 0)
        return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                          "this torchd runs TorchScript only on torch %s, and %s is torch %s; "
                          "install torch==%s, " MEND,
                          BUILT_FOR, torch.folder, torch.version, BUILT_FOR);
    Dl_info self = {.dli_fname = ""};
    dladdr(BUILT_FOR, &self);
    const char *name = strrchr(self.dli_fname, '/');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*storchscript-shim.so",
             name ? (int)(name + 1 - self.dli_fname) : 0, self.dli_fname);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *shim = library ? dlsym(library, "torchd_torchscript_shim") : NULL;
    if (!*shim)
        return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                          "the TorchScript shim does not load (%s); " MEND, dlerror());
    return choose_device(host, args, &torch, gpu_id);
}
