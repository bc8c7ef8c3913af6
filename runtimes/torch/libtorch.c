#include "libtorch.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    char text[PATH_MAX + 64];
} path;

static path beside(const torch_library *torch, const char *name) {
    path found;
    snprintf(found.text, sizeof found.text, "%s/%s", torch->folder, name);
    return found;
}

/* pip's package has the first file, and the stand-alone libtorch the second. */
static void read_version(torch_library *torch) {
    static const struct {
        const char *name, *prefix;
    } FILES[] = {{"../version.py", "__version__ = "}, {"../build-version", ""}};
    snprintf(torch->version, sizeof torch->version, "unknown");
    for (size_t i = 0; i < sizeof FILES / sizeof *FILES; i++) {
        FILE *file = fopen(beside(torch, FILES[i].name).text, "re");
        if (!file) continue;
        size_t skip = strlen(FILES[i].prefix);
        for (char line[256]; fgets(line, sizeof line, file);) {
            if (strncmp(line, FILES[i].prefix, skip) != 0) continue;
            const char *digits = line + skip + strspn(line + skip, "'\"");
            int len = (int)strspn(digits, "0123456789.");
            if (len && digits[len - 1] == '.') len--; /* as in 2.16.0.dev1 */
            if (len) snprintf(torch->version, sizeof torch->version, "%.*s", len, digits);
        }
        fclose(file);
    }
}

td_plugin_status torch_library_open(torch_library *torch, td_plugin_host *host, uint32_t threads) {
    static const td_plugin_library LIBRARY = {.size = sizeof LIBRARY,
                                              .setting = "torch_library",
                                              .package = "torch",
                                              .folder = "torch/lib",
                                              .file = "libtorch_cpu.so"};
    /* The C shim has no call for this, and OpenMP reads it as it loads. */
    char count[16];
    snprintf(count, sizeof count, "%u", threads);
    setenv("OMP_NUM_THREADS", count, 0);
    setenv("MKL_NUM_THREADS", count, 0);
    torch->cpu = host->open_library(host, &LIBRARY);
    if (!torch->cpu) return TD_PLUGIN_UNSUPPORTED;
    struct link_map *loaded;
    /* Global, for packages that were linked to nothing. */
    if (dlinfo(torch->cpu, RTLD_DI_ORIGIN, torch->folder) != 0 ||
        dlinfo(torch->cpu, RTLD_DI_LINKMAP, (void *)&loaded) != 0 ||
        !dlopen(loaded->l_name, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL))
        return host->fail(host, TD_PLUGIN_UNSUPPORTED, "cannot use libtorch: %s", dlerror());
    read_version(torch);
    host->log(host, TD_PLUGIN_DEBUG, "torch %s from %s, threads: %s", torch->version, torch->folder,
              getenv("OMP_NUM_THREADS"));
    return TD_PLUGIN_OK;
}

const char *torch_library_add_cuda(const torch_library *torch) {
    path cuda = beside(torch, "libtorch_cuda.so");
    if (access(cuda.text, F_OK) != 0) return "this torch is built without CUDA";
    /* As `import torch` does: it brings in pip's CUDA libraries, if there are any. */
    dlopen(beside(torch, "libtorch_global_deps.so").text, RTLD_NOW | RTLD_GLOBAL);
    return dlopen(cuda.text, RTLD_NOW | RTLD_GLOBAL) ? NULL : dlerror();
}
