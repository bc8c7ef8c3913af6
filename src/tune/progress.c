#include "tune/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/str.h"

#define REDRAW_US (250 * TD_MS)

void td_bar_init(td_bar *bar, size_t total) {
    *bar = (td_bar){.total = total,
                    .started_us = td_now_us(),
                    .is_terminal =
                        isatty(STDERR_FILENO) && !td_str_is(td_str_of(getenv("TERM")), "dumb")};
}

void td_bar_draw(td_bar *bar) {
    static const char full[] = "####################";
    enum { WIDTH = sizeof full - 1 };
    uint64_t now_us = td_now_us();
    if (!bar->is_terminal || now_us < bar->drawn_us + REDRAW_US) return;
    bar->drawn_us = now_us;
    unsigned seconds = (unsigned)((now_us - bar->started_us) / TD_SECOND);
    fprintf(stderr, "\r[%-*.*s] %zu of %zu  %u:%02u  %s\033[K", WIDTH,
            (int)(bar->done * WIDTH / bar->total), full, bar->done + 1, bar->total, seconds / 60,
            seconds % 60, bar->doing);
}

void td_bar_erase(td_bar *bar) {
    if (bar->drawn_us) fputs("\r\033[K", stderr);
    bar->drawn_us = 0;
}
