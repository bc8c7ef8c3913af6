/* Progress bars: one line on standard error, which shows the newest work that has lasted half a
 * second. Any thread may call. A bar is drawn by the thread that moves it; or, once the log has a
 * thread, only by that one, so that a stopped terminal stalls nobody else. */
#pragma once

#include <stdint.h>

#include "base/list.h"
#include "base/mem.h"

enum { TD_BAR_REDRAW_US = 100 * 1000 };

typedef enum { TD_BAR_STEPS, TD_BAR_BYTES } td_bar_unit;

/* All zeros is one that has not begun. It must not move between `_begin` and `_end`. */
typedef struct {
    td_link link;
    td_bar_unit unit;
    char label[128];
    uint64_t done, total;
    uint64_t began_us;
    uint64_t first_done, first_us; /* from where the rate counts */
} td_bar;

/* Off at first. They come on only if standard error is a terminal. Before there are threads. */
void td_bars_enable(bool wanted);
bool td_bars_enabled(void);

/* For a bar that has begun, this only changes the label, which may hold any text. */
void td_bar_begin(td_bar *bar, td_bar_unit unit, const char *format, ...) TD_PRINTF(3, 4);
/* `total` is 0 if it is not known. Cheap enough to call at any rate, as is the next. */
void td_bar_set(td_bar *bar, uint64_t done, uint64_t total);
/* Keeps the line's clock going while nothing moves. */
void td_bars_draw(void);
void td_bar_end(td_bar *bar);
/* Before anything else is written, to either output. The line stays empty for a moment, in which a
 * program at the other end of a pipe can print. */
void td_bars_erase(void);

/* For the log: from now on only its thread draws. `wake` tells it that it has to. */
void td_bars_hand_over(void (*wake)(void));
/* Whether `td_bars_draw` has, or will soon have, something to do. */
bool td_bars_pending(void);
