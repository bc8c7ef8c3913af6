/* Throughput against p99, as text. */
#pragma once

#include "tune/plan.h"

typedef struct {
    char text[24];
} td_figure;

/* With at least three significant digits, and no exponent. */
td_figure td_figure_of(double value);

/* Adds lines of under 80 columns. There must be a point; `best` may be NULL. */
void td_tune_plot(td_buf *out, const td_point *points, size_t count, const td_point *best,
                  double p99_ms);
