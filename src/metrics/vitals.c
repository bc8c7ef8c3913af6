#include "metrics/vitals.h"

#include <malloc.h>

#include "base/log.h"

/* Longer than a channel keeps its buffers. */
enum { QUIET_SECONDS = 2 };
#define QUIET_SHARE 0.01
#define WORTH_TRIMMING_US (10 * TD_MS)

/* Under load freed pages are kept, since faulting them in again is slow. And by itself malloc
 * returns only the top of its heap, which one small block can hold up for good. */
static void trim_if_quiet(td_vitals *v, double share) {
    v->quiet_seconds = share < QUIET_SHARE ? v->quiet_seconds + 1 : 0;
    if (v->quiet_seconds < QUIET_SECONDS || v->busy_us < v->trimmed_busy_us + WORTH_TRIMMING_US)
        return;
    malloc_trim(0);
    v->trimmed_busy_us = td_loop_busy_us(v->loop);
}

static void take(void *vitals) {
    td_vitals *v = vitals;
    uint64_t now_us = td_now_us(), dropped = td_log_dropped_lines();
    uint64_t busy_us = td_loop_busy_us(v->loop);
    double share = ((double)busy_us - (double)v->busy_us) / (double)(now_us - v->taken_us);
    td_series_record(v->utilization, share < 0 ? 0 : TD_MIN(share, 1.0));
    td_series_record(v->dropped_lines, (double)(dropped - v->dropped));
    v->taken_us = now_us;
    v->busy_us = busy_us;
    v->dropped = dropped;
    trim_if_quiet(v, share);
    td_timer_set(v->timer, now_us + TD_SECOND);
}

void td_vitals_init(td_vitals *v, td_loop *loop, td_metrics *metrics) {
    static const td_metric utilization = {
        "torchd_loop_utilization", "The share of the last second that the event loop was at work",
        TD_GAUGE, NULL, 0};
    static const td_metric dropped = {"torchd_log_lines_dropped_total",
                                      "Log lines lost to a slow reader or disk", TD_COUNTER, NULL,
                                      0};
    *v = (td_vitals){.loop = loop,
                     .timer = td_timer_new(loop, take, v),
                     .utilization = td_series_hold(metrics, &utilization, NULL, 0),
                     .dropped_lines = td_series_hold(metrics, &dropped, NULL, 0),
                     .taken_us = td_now_us(),
                     .busy_us = td_loop_busy_us(loop)};
    td_timer_set(v->timer, v->taken_us + TD_SECOND);
}

void td_vitals_fini(td_vitals *v) {
    td_timer_free(v->timer);
    td_series_release(v->utilization);
    td_series_release(v->dropped_lines);
}
