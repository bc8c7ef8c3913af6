#include "tune/plot.h"

#include <math.h>
#include <stdio.h>

enum { ROWS = 17, COLUMNS = 61, MARGIN = 10, ROWS_A_LABEL = 4, COLUMNS_A_LABEL = 15 };

/* The rate runs up from 0. Latencies span decades, so their axis is logarithmic. */
typedef struct {
    double most_rate, least_ms, most_ms;
    char cells[ROWS][COLUMNS];
} canvas;

td_figure td_figure_of(double value) {
    td_figure figure;
    int decimals = value >= 100 || value == 0 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
    snprintf(figure.text, sizeof figure.text, "%.*f", decimals, value);
    return figure;
}

static long column_of(const canvas *c, double ms) {
    return lround(log(ms / c->least_ms) / log(c->most_ms / c->least_ms) * (COLUMNS - 1));
}

static void mark(canvas *c, const td_load_figures *f, char letter) {
    long row = lround((1 - f->per_second / c->most_rate) * (ROWS - 1));
    c->cells[row][column_of(c, TD_MAX(f->p99_ms, c->least_ms))] = letter;
}

static void fit(canvas *c, const td_point *points, size_t count) {
    c->least_ms = INFINITY;
    for (const td_point *p = points; p < points + count; p++) {
        c->most_rate = TD_MAX(c->most_rate, p->figures.per_second);
        c->least_ms = TD_MIN(c->least_ms, TD_MAX(p->figures.p99_ms, 0.001));
        c->most_ms = TD_MAX(c->most_ms, p->figures.p99_ms);
    }
    c->most_ms = TD_MAX(c->most_ms, 2 * c->least_ms);
}

static void end_line(td_buf *out) {
    while (out->ptr[out->len - 1] == ' ') out->len--;
    td_buf_add_char(out, '\n');
}

static void add_canvas(td_buf *out, const canvas *c) {
    td_buf_printf(out, "%*s\n", MARGIN, "requests/s");
    for (int row = 0; row < ROWS; row++) {
        td_figure rate = td_figure_of(c->most_rate * (ROWS - 1 - row) / (ROWS - 1));
        td_buf_printf(out, "%*s |%.*s", MARGIN, row % ROWS_A_LABEL ? "" : rate.text, COLUMNS,
                      c->cells[row]);
        end_line(out);
    }
    td_buf_printf(out, "%*s +", MARGIN, "");
    for (int i = 0; i < COLUMNS; i++) td_buf_add_char(out, i % COLUMNS_A_LABEL ? '-' : '+');
    td_buf_printf(out, "\n%*s  ", MARGIN, "p99, ms");
    for (int i = 0; i < COLUMNS; i += COLUMNS_A_LABEL) {
        double ms = c->least_ms * pow(c->most_ms / c->least_ms, (double)i / (COLUMNS - 1));
        td_buf_printf(out, "%-*s", COLUMNS_A_LABEL, td_figure_of(ms).text);
    }
    end_line(out);
}

void td_tune_plot(td_buf *out, const td_point *points, size_t count, const td_point *best,
                  double p99_ms) {
    canvas c = {0};
    memset(c.cells, ' ', sizeof c.cells);
    fit(&c, points, count);
    bool shows_limit = p99_ms >= c.least_ms && p99_ms <= c.most_ms;
    for (int row = 0; shows_limit && row < ROWS; row++) c.cells[row][column_of(&c, p99_ms)] = ':';
    for (const td_point *p = points; p < points + count; p++)
        mark(&c, &p->figures, p->setup.letter);
    if (best) mark(&c, &best->figures, '*');
    add_canvas(out, &c);
    if (best)
        td_buf_printf(out, "%*s  * is the best%s\n", MARGIN, "",
                      shows_limit ? ", and : the limit" : "");
}
