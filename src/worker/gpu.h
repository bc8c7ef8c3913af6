/* Whether the GPU that the server chose is really there. The driver is asked, because runtimes
 * differ in what they do without one, and some quietly use the CPU. */
#pragma once

#include "worker/host.h"

/* Sets the two GPU fields of `args`. A missing device fails only if the user asked for it. */
bool td_gpu_choose(td_worker_host *host, td_plugin_load_args *args, td_error *err);
