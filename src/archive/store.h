/* From what a user calls a model to a path. Blocks; any thread may call. */
#pragma once

#include "base/fs.h"

/* A new string, or NULL. `store` may be empty. A `trusted` location comes from the operator and
 * may be anywhere; any other must lie in the store. */
char *td_store_find(const char *store, const char *location, bool trusted, td_error *err);
/* The store's entries that `all` stands for. */
bool td_store_list(const char *store, td_listing *models, td_error *err);
