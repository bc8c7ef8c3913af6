/* A bar on the server's terminal, or else a line in its log now and then. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "fetch/fetch.h"

enum { PROGRESS_FD = 4, BAR_WIDTH = 20 };
#define BAR_EVERY_US (200 * TD_MS)
#define LINE_EVERY_US (10 * TD_SECOND)

void td_progress_show(td_progress *p, uint64_t bytes, uint64_t total) {
    uint64_t now_us = td_now_us();
    if (!p->started_us) {
        p->started_us = p->shown_us = now_us;
        p->first_bytes = bytes;
        p->is_bar = isatty(PROGRESS_FD);
    }
    bool completes = p->shown && bytes == total;
    if (now_us - p->shown_us < (p->is_bar ? BAR_EVERY_US : LINE_EVERY_US) && !completes) return;
    p->shown_us = now_us;
    p->shown = true;
    double rate = (double)(bytes - p->first_bytes) / (double)(now_us - p->started_us + 1);
    char bar[BAR_WIDTH + 4] = "", of[48] = "";
    if (total && p->is_bar) {
        int done = (int)(TD_MIN(bytes, total) * BAR_WIDTH / total);
        snprintf(bar, sizeof bar, "[%-*.*s] ", BAR_WIDTH, done, "####################");
    }
    if (total) snprintf(of, sizeof of, " of %.1f", (double)total / 1e6);
    dprintf(PROGRESS_FD, "%s%.*s: %s%.1f%s MB, %.1f MB/s%s", p->is_bar ? "\r" : "",
            p->is_bar ? 20 : 200, p->name, bar, (double)bytes / 1e6, of, rate,
            p->is_bar ? "\033[K" : "\n");
}

void td_progress_end(td_progress *p) {
    if (p->is_bar && p->shown) dprintf(PROGRESS_FD, "\n");
    p->shown = false;
}
