/* Which models a start loads: those that the operator names, those of a snapshot, or both. */
#pragma once

#include "model/load.h"

/* Is given each model in the order of loading, with `at_startup` set. It borrows the arguments. */
typedef void td_plan_visitor(void *data, const td_load_args *model);

/* `models` are named besides those of `load_models`. Logs which source won. Blocks. */
bool td_plan_models(const td_settings *s, char *const *models, size_t count, td_plan_visitor *visit,
                    void *data, td_error *err);
