/* The server's own health, taken each second: its loop's load and its log's losses. */
#pragma once

#include "io/loop.h"
#include "metrics/metrics.h"

typedef struct {
    td_loop *loop;
    td_timer *timer;
    td_series *utilization, *dropped_lines;
    uint64_t taken_us, busy_us, dropped;
} td_vitals;

void td_vitals_init(td_vitals *v, td_loop *loop, td_metrics *metrics);
void td_vitals_fini(td_vitals *v);
