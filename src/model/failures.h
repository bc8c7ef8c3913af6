/* The registry's memory of registrations that left no model behind. Private to this folder;
 * registry.h has the rest. */
#pragma once

#include "model/registry.h"

void td_failures_fini(td_registry *r);
/* The error for a name that no model has. */
void td_failures_explain(const td_registry *r, td_str name, td_error *err);
/* A sentence for each that bars readiness. */
void td_failures_add_reasons(const td_registry *r, json_t *reasons);
