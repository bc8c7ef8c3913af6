#include "tune/sweep.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/plan_workflows.h"
#include "metrics/machine.h"
#include "trial/input.h"
#include "trial/interrupt.h"
#include "trial/trial.h"
#include "tune/plot.h"

enum { POLL_US = 20 * 1000 };

static bool goes_on(void *sweep) {
    (void)sweep;
    td_bars_draw();
    return !td_interrupted();
}

static void print_row(td_sweep *s, const td_setup *u, const char *rest) {
    td_report_heading(&s->command.report, "%c %7u %7u %5u %s", u->letter, u->workers, u->threads,
                      u->batch_size, rest);
}

static void print_point(td_sweep *s, const td_point *p) {
    const td_load_figures *f = &p->figures;
    char *rest = td_format("%7u %10s %8s %8s %8zu %11.0f%%", f->clients,
                           td_figure_of(f->per_second).text, td_figure_of(f->p50_ms).text,
                           td_figure_of(f->p99_ms).text, f->answers, 100 * f->client_cpu);
    print_row(s, &p->setup, rest);
    free(rest);
}

static bool start(td_sweep *s, td_trial *t, const td_load_args *model, const td_setup *u) {
    char *workers = td_format("%u", u->workers), *threads = td_format("%u", u->threads);
    char *batch_size = td_format("%u", u->batch_size), *queue = td_format("%d", 2 * TD_MAX_CLIENTS);
    const td_imposed imposed[] = {
        {TD_S_WORKERS, workers},       {TD_S_MAX_WORKERS, workers},      {TD_S_THREADS, threads},
        {TD_S_BATCH_SIZE, batch_size}, {TD_S_ADAPTIVE_BATCHING, "true"}, {TD_S_QUEUE_SIZE, queue},
    };
    bool loaded = td_trial_start(t, &s->command, model, imposed, TD_COUNT(imposed));
    free(workers);
    free(threads);
    free(batch_size);
    free(queue);
    return loaded;
}

/* A new reference to the description once every worker is ready. NULL if the server has gone, as it
 * does when one of them cannot load. */
static json_t *wait_for_workers(td_sweep *s, const td_trial *t, unsigned wanted) {
    for (json_t *description; goes_on(s) && (description = td_trial_describe(t)); usleep(POLL_US)) {
        const json_t *worker = NULL;
        size_t i = 0, ready = 0;
        json_array_foreach(json_object_get(description, "workers"), i, worker) {
            ready += td_str_is(td_str_of(td_json_get_text(worker, "status")), "READY");
        }
        if (ready >= wanted) return description;
        json_decref(description);
    }
    return NULL;
}

/* After a load, since a model's buffers grow with its batches. */
static void note_memory(td_sweep *s, const td_trial *t) {
    json_t *description = td_trial_describe(t);
    const json_t *worker = json_array_get(json_object_get(description, "workers"), 0);
    double mb = (double)json_integer_value(json_object_get(worker, "memoryUsage")) / (1 << 20);
    s->worker_mb = TD_MAX(s->worker_mb, mb);
    json_decref(description);
}

static bool introduce(td_sweep *s, const json_t *description, td_error *err) {
    if (json_is_true(json_object_get(description, "stateful")))
        return td_fail(err, TD_INVALID,
                       "a sequenceBatching model needs its own clients, which keep its sequences");
    if (s->is_described) return true;
    s->is_described = true;
    s->is_language_model = json_object_get(description, "language") != NULL;
    td_report_heading(&s->command.report, "Model %s %s (%s)",
                      td_str_of(td_json_get_text(description, "modelName")).ptr,
                      td_str_of(td_json_get_text(description, "modelVersion")).ptr,
                      td_str_of(td_json_get_text(description, "runtime")).ptr);
    td_report_line(
        &s->command.report,
        "Workers Threads Batch Clients Requests/s  p50, ms  p99, ms  Answers Clients' CPU");
    return true;
}

static bool climb(td_sweep *s, const td_trial *t, const json_t *description, const td_setup *u,
                  td_error *err) {
    const td_tune_request *q = &s->request;
    char *route = td_trial_route(description), *url = td_format("http://localhost%s", route);
    td_load_plan plan = {.call = {.url = url,
                                  .unix_socket = t->socket,
                                  .post = true,
                                  .body = td_buf_str(&q->body),
                                  .content_type = td_input_type(q->content_type, q->input)},
                         .seconds = q->seconds,
                         .goes_on = goes_on,
                         .data = s};
    td_point *own = s->points + s->point_count;
    size_t count = 0;
    bool ok = true;
    while (ok && (plan.clients = td_tune_next_clients(u, own, count, q->p99_ms))) {
        td_bar_begin(&s->bar, TD_BAR_STEPS, "Measuring %c with %u at once", u->letter,
                     plan.clients);
        own[count].setup = *u;
        ok = td_load_measure(&plan, &own[count].figures, err);
        if (ok) print_point(s, &own[count++]);
    }
    /* A setup that fails under load is no advice, however it did with fewer clients. */
    if (ok || td_interrupted()) s->point_count += count;
    if (!ok && err->code == TD_MODEL_FAILED && u->batch_size > 1)
        s->failing_batch_size = u->batch_size;
    free(url);
    free(route);
    return ok;
}

static bool try_setup(td_sweep *s, const td_load_args *model, const td_setup *u, td_error *err) {
    td_bar_begin(&s->bar, TD_BAR_STEPS, "Loading %c", u->letter);
    td_bar_set(&s->bar, (uint64_t)(u - s->setups), s->setup_count);
    td_trial t;
    json_t *description = start(s, &t, model, u) ? wait_for_workers(s, &t, u->workers) : NULL;
    bool ok = description ? introduce(s, description, err) && climb(s, &t, description, u, err)
                          : td_fail(err, TD_INVALID_MODEL, "it does not load");
    if (ok) note_memory(s, &t);
    json_decref(description);
    td_trial_stop(&t);
    return ok;
}

static const char *reason_to_skip(const td_sweep *s, const td_setup *u) {
    if (s->is_language_model && u->batch_size != s->setups[0].batch_size)
        return "skipped: a language model batches by --slots";
    if (s->failing_batch_size && u->batch_size >= s->failing_batch_size)
        return "skipped: requests have failed with batches no larger";
    td_machine machine = {0};
    td_machine_read(&machine);
    if (u->workers * s->worker_mb > machine.figures[TD_MEMORY_AVAILABLE_MB])
        return "skipped: the workers would not fit in the free memory";
    return NULL;
}

void td_sweep_model(void *sweep, const td_load_args *model) {
    td_sweep *s = sweep;
    if (td_names_workflow(model)) {
        td_report_failure(&s->command.report,
                          "a workflow has no workers of its own; bench each of its models");
        return;
    }
    for (const td_setup *u = s->setups; u < s->setups + s->setup_count; u++) {
        const char *skipped = reason_to_skip(s, u);
        if (skipped) {
            print_row(s, u, skipped);
            continue;
        }
        td_error err;
        bool ok = try_setup(s, model, u, &err), is_first = u == s->setups;
        if (td_interrupted()) break;
        if (!ok && s->is_described) print_row(s, u, "does not work");
        if (!ok) td_report_failure(&s->command.report, "%s", err.message);
        /* The model's own lines could run to one for each request. */
        bool explains = !ok && (is_first || err.code == TD_INVALID_MODEL);
        td_report_log(&s->command.report, explains   ? TD_SHOW_MODEL
                                          : is_first ? TD_SHOW_WARNINGS
                                                     : TD_SHOW_NOTHING);
        if (!ok && is_first) break; /* no later one asks less of the model */
    }
    td_bar_end(&s->bar);
}
