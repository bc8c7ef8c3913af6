/* The machine's CPU, memory and root disk, counted as psutil counts them. Blocks. */
#pragma once

#include <stdint.h>

typedef enum {
    TD_CPU_PERCENT,
    TD_DISK_AVAILABLE_GB,
    TD_DISK_USED_GB,
    TD_DISK_PERCENT,
    TD_MEMORY_AVAILABLE_MB,
    TD_MEMORY_USED_MB,
    TD_MEMORY_PERCENT,
    TD_MACHINE_FIGURES,
} td_machine_figure;

/* All zeros before the first reading. */
typedef struct {
    double figures[TD_MACHINE_FIGURES]; /* NaN for what could not be read */
    uint64_t busy_ticks, all_ticks;
} td_machine;

/* The CPU's figure covers the time since the reading before; the first has none. */
void td_machine_read(td_machine *m);
/* To a tenth; NaN if there is no whole. */
double td_percent(double part, double whole);
