/* The folders from which a Python would import, worked out from paths without starting it. */
#pragma once

#include "base/arena.h"

enum { TD_MAX_SITE_FOLDERS = 256 };

/* Those that exist, in Python's order, each once. All zeros is an empty list. */
typedef struct {
    const char *folders[TD_MAX_SITE_FOLDERS];
    size_t count;
    td_arena arena;
} td_sites;

/* PYTHONPATH, then the environment of the interpreter at `python`, which may be "". */
void td_sites_add_interpreter(td_sites *sites, const char *python);
/* The environment whose root is `prefix`. */
void td_sites_add_prefix(td_sites *sites, const char *prefix);
void td_sites_fini(td_sites *sites);

/* The paths in `folder` that match the shell pattern `pattern`, lowest version first, as a list in
 * `arena` that ends with NULL. */
const char **td_paths_matching(td_arena *arena, const char *folder, const char *pattern);
