#include "base/clock.h"

#include <stdio.h>
#include <time.h>

static uint64_t read_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * TD_SECOND + (uint64_t)now.tv_nsec / 1000;
}

uint64_t td_now_us(void) {
    return read_us(CLOCK_MONOTONIC);
}

uint64_t td_wall_us(void) {
    return read_us(CLOCK_REALTIME);
}

td_timestamp td_timestamp_of(uint64_t wall_us) {
    td_timestamp stamp;
    time_t seconds = (time_t)(wall_us / TD_SECOND);
    struct tm utc;
    size_t len = strftime(stamp.text, sizeof stamp.text, "%FT%T", gmtime_r(&seconds, &utc));
    snprintf(stamp.text + len, sizeof stamp.text - len, ".%03uZ",
             (unsigned)(wall_us / TD_MS % 1000));
    return stamp;
}
