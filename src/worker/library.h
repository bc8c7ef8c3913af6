/* Finds and opens a runtime's shared library: by its setting, else in the workers' Python
 * environment, else in the further `environments`, else in the system's folders. */
#pragma once

#include "worker/config.h"

/* The first file found is the only one tried, so that a broken one is reported, not passed over. */
void *td_library_open(const td_worker_config *config, const td_plugin_library *library,
                      td_error *err);
