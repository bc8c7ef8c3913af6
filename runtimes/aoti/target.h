/* Whether this machine can run what a package was compiled for. */
#pragma once

#include "package.h"

/* Needs no torch, and runs none of the package's code. */
td_plugin_status aoti_check_target(const aoti_package *package, td_plugin_host *host);
bool aoti_needs_gpu(const aoti_package *package);
/* Code compiled with -march=native can need more than its package says. From now on, an illegal
 * instruction leaves its explanation in the log. */
void aoti_explain_illegal_instructions(void);
