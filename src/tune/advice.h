/* The end of the report: the plot, and the best setup as YAML and as flags. */
#pragma once

#include "trial/report.h"
#include "tune/plan.h"

/* False if no point keeps to `p99_ms`. There must be one at least. */
bool td_tune_advise(td_report *r, const td_point *points, size_t count, double p99_ms);
