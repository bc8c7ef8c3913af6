/* What runs a model, as its files and its manifest tell. Blocks; any thread may call. */
#pragma once

#include "archive/package.h"

/* The runtime of a plug-in that the model brings itself, as its `model_file`. */
#define TD_OWN_PLUGIN "plugin"
#define TD_LLAMA "llama"

/* Whether such a file is a model by itself. */
bool td_runs_alone(const char *file);
bool td_holds_python(const char *dir);
/* The name without the suffix of such a file. */
td_str td_without_model_suffix(td_str name);
/* The native runtime for the package's `model_file`, or NULL. */
const char *td_native_runtime_of(const td_package *p);
/* Once `runtime` is final: sets `handler`, or else `native` and perhaps `preset`. */
bool td_package_choose_runner(td_package *p, const td_package_args *args, td_error *err);
