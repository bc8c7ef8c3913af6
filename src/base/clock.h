#pragma once

#include <stdint.h>

#define TD_NEVER UINT64_MAX
#define TD_MS UINT64_C(1000)
#define TD_SECOND UINT64_C(1000000)

/* Monotonic, for durations and deadlines. */
uint64_t td_now_us(void);
/* Since the epoch, for display. */
uint64_t td_wall_us(void);

typedef struct {
    char text[32];
} td_timestamp;

/* 2026-01-31T23:59:59.123Z */
td_timestamp td_timestamp_of(uint64_t wall_us);
