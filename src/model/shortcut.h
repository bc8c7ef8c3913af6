/* Runs one of TorchServe's built-in handlers with no Python, where that gives the same answers.
 * Blocks; any thread may call. */
#pragma once

#include "archive/package.h"
#include "config/settings.h"

/* Sets `native` and `preset` if so, and keeps `handler` for what only Python can do. Otherwise it
 * logs what stands in the way. */
void td_take_shortcut(td_package *p, const td_settings *s);
