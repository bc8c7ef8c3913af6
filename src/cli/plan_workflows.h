/* Which workflows a start loads. */
#pragma once

#include "archive/war.h"
#include "cli/plan.h"

/* A workflow may be named where a model can. No snapshot holds one. */
static inline bool td_names_workflow(const td_load_args *named) {
    return named->is_workflow || (!named->restored.entry && td_is_war(named->location));
}

/* Visits each of a list such as `load_workflows`, as it would a model. Blocks. */
bool td_plan_workflows(const td_settings *s, const char *list, td_plan_visitor *visit, void *data,
                       td_error *err);
