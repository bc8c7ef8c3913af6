/* Finds the user's libtorch, for both of the runtimes that need it.
 *
 * In these runtimes, a function that returns a status other than TD_PLUGIN_OK has given the host
 * its message. */
#pragma once

#include <limits.h>
#include <torchd/plugin.h>

typedef struct {
    void *cpu; /* libtorch_cpu.so, which holds the C shim */
    char folder[PATH_MAX];
    char version[32]; /* "2.15.0", or "unknown" */
} torch_library;

/* Opens only the CPU's half: CUDA's takes seconds and hundreds of megabytes. */
td_plugin_status torch_library_open(torch_library *torch, td_plugin_host *host, uint32_t threads);
/* NULL, or why this torch cannot use CUDA. */
const char *torch_library_add_cuda(const torch_library *torch);
