#include "base/bar.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/terminal.h"

#define PATIENCE_US (500 * TD_MS)
#define ERASE "\r\033[K"

enum { GAUGE_COLUMNS = 20, LEAST_LABEL_COLUMNS = 24 };

/* `lock` guards the bars, and is never held during a write. `screen_lock` is taken first. */
static struct {
    pthread_mutex_t lock, screen_lock;
    td_link bars;
    bool enabled;
    void (*wake)(void);
    atomic_bool shown;
    uint64_t due_us;
} all = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .screen_lock = PTHREAD_MUTEX_INITIALIZER,
    .bars = {&all.bars, &all.bars},
};

void td_bars_enable(bool wanted) {
    all.enabled = wanted && td_terminal_is_capable(STDERR_FILENO);
}

bool td_bars_enabled(void) {
    return all.enabled;
}

void td_bars_hand_over(void (*wake)(void)) {
    all.wake = wake;
}

bool td_bars_pending(void) {
    if (!all.enabled) return false;
    pthread_mutex_lock(&all.lock);
    bool pending = all.shown || !td_list_empty(&all.bars);
    pthread_mutex_unlock(&all.lock);
    return pending;
}

static void add_figures(td_buf *out, const td_bar *b, uint64_t now_us) {
    if (b->unit == TD_BAR_BYTES && b->done) {
        td_buf_printf(out, " %.1f", (double)b->done / 1e6);
        if (b->total) td_buf_printf(out, " of %.1f", (double)b->total / 1e6);
        td_buf_printf(out, " MB, %.1f MB/s",
                      (double)(b->done - b->first_done) / (double)(now_us - b->first_us + 1));
    } else if (b->unit == TD_BAR_STEPS && b->total) {
        td_buf_printf(out, " %" PRIu64 " of %" PRIu64, b->done, b->total);
    }
    unsigned seconds = (unsigned)((now_us - b->began_us) / TD_SECOND);
    td_buf_printf(out, "  %u:%02u", seconds / 60, seconds % 60);
}

static void add_gauge(td_buf *out, const td_bar *b, uint64_t now_us) {
    enum { BLOCK = 3, TRACK = GAUGE_COLUMNS - BLOCK };
    /* With no total, a block goes to and fro. */
    unsigned step = (unsigned)((now_us - b->began_us) / TD_BAR_REDRAW_US) % (2 * TRACK);
    unsigned from = b->total ? 0 : TD_MIN(step, 2 * TRACK - step);
    unsigned to =
        b->total ? (unsigned)((double)TD_MIN(b->done, b->total) / (double)b->total * GAUGE_COLUMNS)
                 : from + BLOCK;
    td_buf_add_str(out, TD_STR(" ["));
    for (unsigned i = 0; i < GAUGE_COLUMNS; i++)
        td_buf_add_char(out, i >= from && i < to ? '#' : ' ');
    td_buf_add_char(out, ']');
}

/* It must stay off the last column: a line that wraps cannot be erased. */
static void add_line(td_buf *out, const td_bar *b, size_t columns, uint64_t now_us) {
    td_buf tail = {0};
    add_gauge(&tail, b, now_us);
    size_t gauge_bytes = tail.len;
    add_figures(&tail, b, now_us);
    if (tail.len + LEAST_LABEL_COLUMNS >= columns) td_buf_consume(&tail, gauge_bytes);
    tail.len = TD_MIN(tail.len, columns - 1);
    size_t room = columns - 1 - tail.len;
    td_buf_add_char(out, '\r');
    td_buf_add_str(out, td_terminal_fit(td_str_of(b->label), &room));
    td_buf_add_str(out, td_buf_str(&tail));
    td_buf_add_str(out, TD_STR("\033[K"));
    td_buf_fini(&tail);
}

/* In the background, the line is the shell's. */
static bool is_in_foreground(void) {
    pid_t group = tcgetpgrp(STDERR_FILENO);
    return group <= 0 || group == getpgrp();
}

static void redraw(void) {
    size_t columns = td_terminal_columns(STDERR_FILENO);
    td_buf line = {0};
    pthread_mutex_lock(&all.lock);
    uint64_t now_us = td_now_us();
    const td_bar *newest = NULL;
    TD_EACH(td_bar, b, &all.bars, link) {
        if (now_us >= b->began_us + PATIENCE_US) newest = b;
    }
    if (newest && is_in_foreground()) add_line(&line, newest, columns, now_us);
    pthread_mutex_unlock(&all.lock);
    td_write_all(STDERR_FILENO, line.len ? td_buf_str(&line) : td_str_of(all.shown ? ERASE : ""));
    all.shown = line.len > 0;
    td_buf_fini(&line);
}

void td_bars_draw(void) {
    if (!all.enabled) return;
    pthread_mutex_lock(&all.screen_lock);
    uint64_t now_us = td_now_us();
    if (now_us >= all.due_us) {
        all.due_us = now_us + TD_BAR_REDRAW_US;
        redraw();
    }
    pthread_mutex_unlock(&all.screen_lock);
}

void td_bars_erase(void) {
    if (!all.enabled) return;
    pthread_mutex_lock(&all.screen_lock);
    if (all.shown) td_write_all(STDERR_FILENO, TD_STR(ERASE));
    all.shown = false;
    all.due_us = td_now_us() + TD_BAR_REDRAW_US;
    pthread_mutex_unlock(&all.screen_lock);
}

void td_bar_begin(td_bar *bar, td_bar_unit unit, const char *format, ...) {
    if (!all.enabled) return;
    td_buf text = {0}, label = {0};
    va_list args;
    va_start(args, format);
    td_buf_vprintf(&text, format, args);
    va_end(args);
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] == '\n' || text.ptr[i] == '\t') text.ptr[i] = ' ';
    td_terminal_add_text(&label, td_buf_str(&text));
    td_str fitted = td_terminal_fit(td_buf_str(&label), &(size_t){sizeof bar->label / 2 - 1});

    pthread_mutex_lock(&all.lock);
    bool is_new = !td_linked(&bar->link);
    if (is_new) {
        *bar = (td_bar){.unit = unit, .began_us = td_now_us()};
        td_list_append(&all.bars, &bar->link);
    }
    snprintf(bar->label, sizeof bar->label, "%.*s", TD_STR_ARG(fitted));
    pthread_mutex_unlock(&all.lock);
    if (is_new && all.wake) all.wake();
    td_buf_fini(&text);
    td_buf_fini(&label);
}

void td_bar_set(td_bar *bar, uint64_t done, uint64_t total) {
    if (!all.enabled) return;
    pthread_mutex_lock(&all.lock);
    if (!bar->first_us || done < bar->done) {
        bar->first_done = done;
        bar->first_us = td_now_us();
    }
    bar->done = done;
    bar->total = total;
    pthread_mutex_unlock(&all.lock);
    if (!all.wake) td_bars_draw();
}

void td_bar_end(td_bar *bar) {
    if (!all.enabled) return;
    pthread_mutex_lock(&all.lock);
    td_list_remove(&bar->link);
    pthread_mutex_unlock(&all.lock);
    if (!all.wake) td_bars_erase();
}
