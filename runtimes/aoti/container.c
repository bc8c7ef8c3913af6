#include "container.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tensors.h"

#define ENTRY(name) \
    { "AOTInductorModelContainer" #name, offsetof(aoti_container, name) }

static const struct {
    const char *symbol;
    size_t offset;
} ENTRIES[] = {
    ENTRY(CreateWithDevice), ENTRY(Delete),      ENTRY(GetNumInputs), ENTRY(GetNumOutputs),
    ENTRY(GetNumConstants),  ENTRY(GetCallSpec), ENTRY(Run)};

static td_plugin_status fail(const aoti_container *container, td_plugin_status status,
                             const char *context) {
    td_plugin_host *host = container->shim->host;
    const char *why = NULL;
    if (container->last_error) container->last_error(&why);
    if (!why || !*why) why = "the model failed, and the server's log says why";
    /* The library says only which of torch's calls failed. */
    if (strstr(why, "API call failed") && container->shim->last_error &&
        *container->shim->last_error())
        why = container->shim->last_error();
    if (strstr(why, "out of memory") || strstr(why, "can't allocate memory"))
        status = TD_PLUGIN_OUT_OF_MEMORY;
    return host->fail(host, status, "%s%.*s", context, (int)strcspn(why, "\n"), why);
}

/* The loader knows a library by its inode. Returns a descriptor, or -1. */
static int copy_of(const aoti_part *library) {
    int fd = memfd_create("model", MFD_CLOEXEC);
    for (size_t at = 0; fd >= 0 && at < library->len;) {
        ssize_t written = write(fd, library->bytes + at, library->len - at);
        if (written < 0) {
            close(fd);
            return -1;
        }
        at += (size_t)written;
    }
    return fd;
}

static td_plugin_status refuse_library(const aoti_shim *shim, const char *path, const char *why) {
    if (!strstr(why, "undefined symbol"))
        return shim->host->fail(shim->host, TD_PLUGIN_UNSUPPORTED,
                                "cannot load %s (%s); compile it again on a machine like this one",
                                path, why);
    return shim->host->fail(shim->host, TD_PLUGIN_UNSUPPORTED,
                            "%s was compiled for another version of torch than %s (%s); install "
                            "the torch that compiled it, or compile it again with this one",
                            path, shim->torch.version, strstr(why, "undefined symbol"));
}

static td_plugin_status load_weights(aoti_container *container, void *library,
                                     const aoti_package *package) {
    td_plugin_host *host = container->shim->host;
    int32_t (*from_blob)(void *, const void *) =
        (int32_t(*)(void *, const void *))dlsym(library, "AOTInductorModelUpdateConstantsFromBlob");
    int32_t (*blob_size)(void *, uint64_t *) = (int32_t(*)(void *, uint64_t *))dlsym(
        library, "AOTInductorModelContainerGetConstantsBlobSize");
    int32_t (*did_load)(void *, bool *) =
        (int32_t(*)(void *, bool *))dlsym(library, "AOTInductorModelContainerDidCallLoadConstants");
    uint64_t bytes = 0;
    if (package->weights.bytes && from_blob && blob_size && !blob_size(container->handle, &bytes) &&
        bytes <= package->weights.len)
        return from_blob(container->handle, package->weights.bytes)
                   ? fail(container, TD_PLUGIN_FAILED, "cannot load the model's weights: ")
                   : TD_PLUGIN_OK;
    size_t constants = 0;
    bool loaded = true;
    container->GetNumConstants(container->handle, &constants);
    if (did_load) did_load(container->handle, &loaded);
    if (loaded || !constants) return TD_PLUGIN_OK;
    return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                      "%s was compiled without its weights; compile it again with "
                      "aot_inductor.package_constants_in_so",
                      package->path);
}

td_plugin_status aoti_container_open(aoti_container *container, const aoti_shim *shim,
                                     const aoti_package *package, bool apart) {
    td_plugin_host *host = shim->host;
    *container = (aoti_container){.shim = shim};
    /* It stays open: a library with large weights maps them from its own path. */
    int fd = apart ? copy_of(&package->library) : package->library.fd;
    if (fd < 0)
        return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "cannot copy %s: %s", package->path,
                          strerror(errno));
    char path[32], device[32] = "cpu";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return refuse_library(shim, package->path, dlerror());
    for (size_t i = 0; i < sizeof ENTRIES / sizeof *ENTRIES; i++) {
        void *entry = dlsym(library, ENTRIES[i].symbol);
        if (!entry)
            return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                              "%s has no %s, so AOTInductor did not make it, or a torch that is "
                              "too old did; compile the model again",
                              package->path, ENTRIES[i].symbol);
        memcpy((char *)container + ENTRIES[i].offset, &entry, sizeof entry);
    }
    container->last_error = (int32_t(*)(const char **))dlsym(library, "AOTInductorGetLastError");
    if (shim->gpu_id != TD_ON_CPU) snprintf(device, sizeof device, "cuda:%d", shim->gpu_id);
    if (container->CreateWithDevice(&container->handle, 1, device,
                                    *package->kernels ? package->kernels : NULL) ||
        container->GetNumInputs(container->handle, &container->input_count) ||
        container->GetNumOutputs(container->handle, &container->output_count) ||
        container->GetCallSpec(container->handle, &container->input_tree, &container->output_tree))
        return fail(container, TD_PLUGIN_FAILED, "AOTInductor cannot load the model: ");
    return load_weights(container, library, package);
}

void aoti_container_close(aoti_container *container) {
    if (container->handle) container->Delete(container->handle);
    container->handle = NULL;
}

td_plugin_status aoti_container_run(aoti_container *container, aoti_tensor **inputs,
                                    aoti_tensor **outputs) {
    if (!container->has_run) setenv(AOTI_CHECK_VARIABLE, container->checks_inputs ? "1" : "0", 1);
    container->has_run = true;
    /* On a GPU this is the default stream, on which torch makes our copies too. */
    int32_t code = container->Run(container->handle, inputs, container->input_count, outputs,
                                  container->output_count, NULL, NULL);
    /* It takes them, leaving NULL, unless it refuses them first. */
    aoti_tensors_release(container->shim, inputs, container->input_count);
    return code ? fail(container, TD_PLUGIN_CANNOT_RUN, "") : TD_PLUGIN_OK;
}

bool aoti_container_may_want_rows(const aoti_container *container) {
    const char *why = NULL;
    if (container->last_error) container->last_error(&why);
    return container->checks_inputs && (!why || strstr(why, "too small at 0"));
}
