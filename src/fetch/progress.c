/* Tells the server how far a download is: the figures for its bar, or else a line for its log now
 * and then. model/helper.h has the form. */
#include <inttypes.h>
#include <stdio.h>

#include "base/bar.h"
#include "base/clock.h"
#include "fetch/fetch.h"

enum { PROGRESS_FD = 4 };
#define LINE_EVERY_US (10 * TD_SECOND)

void td_progress_show(td_progress *p, uint64_t bytes, uint64_t total) {
    uint64_t now_us = td_now_us();
    if (!p->started_us) {
        p->started_us = now_us;
        p->shown_us = p->is_bar ? 0 : now_us;
        p->first_bytes = bytes;
    }
    bool completes = p->shown && bytes == total;
    if (now_us - p->shown_us < (p->is_bar ? TD_BAR_REDRAW_US : LINE_EVERY_US) && !completes) return;
    p->shown_us = now_us;
    p->shown = true;
    if (p->is_bar) {
        dprintf(PROGRESS_FD, "%" PRIu64 " %" PRIu64 " Downloading %.200s\n", bytes, total, p->name);
        return;
    }
    char of[48] = "";
    if (total) snprintf(of, sizeof of, " of %.1f", (double)total / 1e6);
    dprintf(PROGRESS_FD, "%.200s: %.1f%s MB, %.1f MB/s\n", p->name, (double)bytes / 1e6, of,
            (double)(bytes - p->first_bytes) / (double)(now_us - p->started_us + 1));
}
