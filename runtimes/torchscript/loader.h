/* Opens the user's libtorch, then the shim if it was built for that version. */
#pragma once

#include "shim.h"

/* `*gpu_id` is the device that this torch can use, or TD_ON_CPU. */
td_plugin_status ts_shim_open(td_plugin_host *host, const td_plugin_load_args *args,
                              const ts_shim **shim, int32_t *gpu_id);
