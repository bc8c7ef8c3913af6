/* The server's own health, taken each second: its loop's load and its log's losses. When the
 * load has passed, the memory that it took goes back to the system. */
#pragma once

#include "io/loop.h"
#include "metrics/metrics.h"

typedef struct {
    td_loop *loop;
    td_timer *timer;
    td_series *utilization, *dropped_lines;
    uint64_t taken_us, busy_us, dropped;
    unsigned quiet_seconds;
    uint64_t trimmed_busy_us; /* `busy_us` when memory last went back */
} td_vitals;

void td_vitals_init(td_vitals *v, td_loop *loop, td_metrics *metrics);
void td_vitals_fini(td_vitals *v);
