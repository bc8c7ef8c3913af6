#include "tune/plan.h"

/* Of a rate. A smaller gain is worth neither more memory nor more waiting. */
#define NOISE 0.03

/* On a large machine the steps are wider, so that the sweep takes no longer. */
static td_choices usual_workers(unsigned cpus) {
    td_choices c = {0};
    unsigned most = TD_MIN(cpus, (unsigned)TD_MAX_CLIENTS);
    for (unsigned workers = 1; workers<most; workers *= most> 16 ? 4 : 2)
        td_choices_add(&c, workers);
    td_choices_add(&c, most);
    return c;
}

static td_choices usual_threads(unsigned cpus, unsigned workers) {
    td_choices c = {.values = {1}, .count = 1};
    td_choices_add(&c, TD_MAX(cpus / workers, 1U));
    return c;
}

bool td_tune_plan(const td_tune_request *q, unsigned cpus, td_setup *setups, size_t *count,
                  td_error *err) {
    static const td_choices usual_batch_sizes = {{1, 4, 16, 64}, 4};
    td_choices workers = q->workers.count ? q->workers : usual_workers(cpus);
    const td_choices *sizes = q->batch_sizes.count ? &q->batch_sizes : &usual_batch_sizes;
    *count = 0;
    for (const unsigned *w = workers.values; w < workers.values + workers.count; w++) {
        td_choices threads = q->threads.count ? q->threads : usual_threads(cpus, *w);
        for (size_t i = 0; i < threads.count * sizes->count; i++) {
            if (*count == TD_MAX_SETUPS)
                return td_fail(err, TD_INVALID,
                               "that makes over %d setups; name fewer in --workers, --threads or "
                               "--batch-size",
                               TD_MAX_SETUPS);
            setups[*count] = (td_setup){*w, threads.values[i / sizes->count],
                                        sizes->values[i % sizes->count], TD_SETUP_LETTERS[*count]};
            ++*count;
        }
    }
    return true;
}

unsigned td_tune_next_clients(const td_setup *s, const td_point *points, size_t count,
                              double p99_ms) {
    if (count == 0) return 1;
    const td_load_figures *last = &points[count - 1].figures;
    unsigned places = s->workers * s->batch_size;
    bool has_peaked = count > 1 && last->clients > places &&
                      last->per_second < points[count - 2].figures.per_second * (1 + 2 * NOISE);
    if (has_peaked || last->p99_ms > p99_ms || last->clients == TD_MAX_CLIENTS) return 0;
    /* Long strides until every batch can be full. */
    unsigned next = last->clients < places ? TD_MIN(4 * last->clients, places) : 2 * last->clients;
    return TD_MIN(next, (unsigned)TD_MAX_CLIENTS);
}

const td_point *td_tune_best(const td_point *points, size_t count, double p99_ms) {
    double most = 0;
    for (const td_point *p = points; p < points + count; p++)
        if (p->figures.p99_ms <= p99_ms) most = TD_MAX(most, p->figures.per_second);
    for (const td_point *p = points; p < points + count; p++)
        if (p->figures.p99_ms <= p99_ms && p->figures.per_second >= most * (1 - NOISE)) return p;
    return NULL;
}
