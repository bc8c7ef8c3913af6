#include "tune/advice.h"

#include <math.h>

#include "tune/plot.h"

enum { ANSWERS_FOR_P99 = 100 };
#define BUSY_CLIENT 0.7

/* All of it is YAML, so it can be pasted whole. */
static void add_best(td_buf *out, const td_point *best, double p99_ms) {
    const td_setup *u = &best->setup;
    const td_load_figures *f = &best->figures;
    td_buf_printf(out, "# The best");
    if (isfinite(p99_ms)) td_buf_printf(out, " within a p99 of %g ms", p99_ms);
    td_buf_printf(out, " is %c: %s requests/s, %u at once, with a p99 of %s ms.\n", u->letter,
                  td_figure_of(f->per_second).text, f->clients, td_figure_of(f->p99_ms).text);
    if (f->answers < ANSWERS_FOR_P99)
        td_buf_printf(out, "# That p99 is only the slowest of %zu answers: raise --seconds.\n",
                      f->answers);
    if (f->client_cpu > BUSY_CLIENT)
        td_buf_printf(out, "# Sending the load took most of a core, so the server can do more.\n");
    td_buf_printf(out, "# For torchd serve: --workers %u --threads %u --batch-size %u\n",
                  u->workers, u->threads, u->batch_size);
    td_buf_printf(out, "minWorkers: %u\nmaxWorkers: %u\nworkerThreads: %u\nbatchSize: %u\n",
                  u->workers, u->workers, u->threads, u->batch_size);
    if (u->batch_size > 1) td_buf_printf(out, "adaptiveBatching: true\n");
}

static void add_miss(td_buf *out, const td_point *points, size_t count, double p99_ms) {
    const td_point *quickest = points;
    for (const td_point *p = points; p < points + count; p++)
        if (p->figures.p99_ms < quickest->figures.p99_ms) quickest = p;
    td_buf_printf(out, "No setup keeps to a p99 of %g ms. The lowest is %c's, at %s ms.\n", p99_ms,
                  quickest->setup.letter, td_figure_of(quickest->figures.p99_ms).text);
}

bool td_tune_advise(td_report *r, const td_point *points, size_t count, double p99_ms) {
    const td_point *best = td_tune_best(points, count, p99_ms);
    td_buf text = {0};
    td_tune_plot(&text, points, count, best, p99_ms);
    td_buf_add_char(&text, '\n');
    if (best) {
        add_best(&text, best, p99_ms);
    } else {
        add_miss(&text, points, count, p99_ms);
    }
    fprintf(r->out, "\n%s", td_buf_cstr(&text));
    td_buf_fini(&text);
    return best != NULL;
}
