#include "sched/scaler.h"

#include "base/clock.h"
#include "base/mem.h"

/* A burst that passes sooner is not worth a worker's start. */
#define UP_AFTER_US (500 * TD_MS)
/* How busy the others may be left. The gap to 1 keeps a steady load from going up and down. */
#define MOST_BUSY 0.6

unsigned td_scaler_advise(td_scaler *s, const td_load_sample *load, uint64_t now_us) {
    double needed = (double)load->requests / load->per_worker;
    if (load->queue_is_full) needed = TD_MAX(needed, load->workers + 1);
    bool behind = needed > load->workers && !load->is_starting;
    if (behind && !s->is_behind) s->behind_since_us = now_us;
    s->is_behind = behind;
    if (behind && load->workers < load->most && now_us - s->behind_since_us >= UP_AFTER_US) {
        *s = (td_scaler){0};
        return load->workers + 1;
    }

    if (s->samples++ == 0) s->window_start_us = now_us;
    s->needed_sum += TD_MIN(needed, load->workers);
    if (now_us - s->window_start_us < load->down_after_us) return load->workers;
    bool spare = s->needed_sum / (double)s->samples <= MOST_BUSY * (load->workers - 1);
    s->needed_sum = 0;
    s->samples = 0;
    bool may_shrink = load->workers > TD_MAX(load->least, 1U) && !behind && !load->keeps_state;
    return load->workers - (spare && may_shrink);
}
