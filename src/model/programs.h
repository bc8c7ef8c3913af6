/* Finds the programs that the server runs. Each result is a new string, or NULL. Blocks. */
#pragma once

#include "base/error.h"

/* As a shell finds it, by its absolute path. */
char *td_find_program(const char *name);
/* The interpreter of that name or path, or of the environment in that folder. */
char *td_named_python(const char *name);
/* The interpreter where no setting names one. `command_dir` may be NULL. */
char *td_default_python(const char *command_dir, const char *lib_dir);
/* This installation's lib/torchd, which holds its own programs. */
char *td_find_lib_dir(td_error *err);
