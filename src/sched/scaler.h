/* How many workers a model should have. It reads no clock: the caller shows it the load at short
 * and even intervals. All zeros is a scaler that has seen nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    unsigned workers, least, most;
    uint32_t requests;   /* waiting or running */
    uint32_t per_worker; /* what one takes at a time; at least 1 */
    bool queue_is_full;  /* so there may be more demand than `requests` shows */
    bool is_starting;    /* some worker is not ready, so its help is yet to show */
    bool keeps_state;    /* taking a worker away would lose some */
    uint64_t down_after_us;
} td_load_sample;

typedef struct {
    bool is_behind;
    uint64_t behind_since_us, window_start_us;
    double needed_sum; /* of the workers that the window's samples needed */
    uint64_t samples;
} td_scaler;

/* `load->workers`, or one more or less. */
unsigned td_scaler_advise(td_scaler *s, const td_load_sample *load, uint64_t now_us);
