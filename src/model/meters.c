#include "model/meters.h"

#include <stdlib.h>

#define BOUNDS(array) (array), TD_COUNT(array)

static const double seconds[] = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                                 0.1,    0.25,    0.5,    1,     2.5,    5,     10,   30,    120};
static const double sizes[] = {1, 2, 4, 8, 16, 32, 64, 128, 256};

static const td_metric own[TD_METER_COUNT] = {
    [TD_METER_DURATION] = {"torchd_request_duration_seconds",
                           "From arrival to the answer's end, for answered requests", TD_HISTOGRAM,
                           BOUNDS(seconds)},
    [TD_METER_QUEUE_DURATION] = {"torchd_queue_duration_seconds",
                                 "From arrival to a worker, for answered requests", TD_HISTOGRAM,
                                 BOUNDS(seconds)},
    [TD_METER_BATCH_SIZE] = {"torchd_batch_size", "Requests in a batch", TD_HISTOGRAM,
                             BOUNDS(sizes)},
    [TD_METER_BATCH_DURATION] = {"torchd_batch_duration_seconds", "A worker's time on a batch",
                                 TD_HISTOGRAM, BOUNDS(seconds)},
    [TD_METER_QUEUE_DEPTH] = {"torchd_queue_depth", "Requests that wait for a worker", TD_GAUGE,
                              NULL, 0},
    [TD_METER_WORKERS_READY] = {"torchd_workers_ready", "Workers that can serve", TD_GAUGE, NULL,
                                0},
    [TD_METER_RESTARTS] = {"torchd_worker_restarts_total", "Workers started again after a failure",
                           TD_COUNTER, NULL, 0},
};

static const td_metric requests = {"torchd_requests_total", "Requests, by how they ended",
                                   TD_COUNTER, NULL, 0};

enum { TS_REQUESTS, TS_LATENCY, TS_QUEUE_LATENCY };
static const char *const torchserve_names[TD_TS_METER_COUNT] = {"ts_inference_requests_total",
                                                                "ts_inference_latency_microseconds",
                                                                "ts_queue_latency_microseconds"};

const char *td_request_outcome_name(td_request_outcome outcome) {
    static const char *const names[TD_REQUEST_OUTCOME_COUNT] = {
        [TD_REQUEST_ANSWERED] = "answered",      [TD_REQUEST_INVALID] = "invalid",
        [TD_REQUEST_FAILED] = "failed",          [TD_REQUEST_EXPIRED] = "expired",
        [TD_REQUEST_CANCELLED] = "cancelled",    [TD_REQUEST_QUEUE_FULL] = "queue_full",
        [TD_REQUEST_UNAVAILABLE] = "unavailable"};
    return names[outcome];
}

void td_meters_init(td_meters *m, td_metrics *metrics, const char *name, const char *version) {
    *m = (td_meters){.metrics = metrics, .name = name, .version = version};
    td_reported_init(&m->custom, metrics, TD_MODEL_METRICS, name);
    td_pair labels[] = {{TD_STR("model"), td_str_of(name)},
                        {TD_STR("version"), td_str_of(version)},
                        {TD_STR("outcome"), TD_STR("")}};
    for (size_t i = 0; i < TD_METER_COUNT; i++)
        m->series[i] = td_series_hold(metrics, &own[i], labels, 2);
    for (size_t i = 0; i < TD_REQUEST_OUTCOME_COUNT; i++) {
        labels[2].value = td_str_of(td_request_outcome_name((td_request_outcome)i));
        m->outcomes[i] = td_series_hold(metrics, &requests, labels, 3);
    }
}

void td_meters_fini(td_meters *m) {
    for (size_t i = 0; i < TD_METER_COUNT; i++) td_series_release(m->series[i]);
    for (size_t i = 0; i < TD_REQUEST_OUTCOME_COUNT; i++) td_series_release(m->outcomes[i]);
    for (size_t i = 0; i < TD_TS_METER_COUNT; i++) {
        td_series_release(m->torchserve[0].series[i]);
        td_series_release(m->torchserve[1].series[i]);
    }
    for (size_t i = 0; i < TD_MAX_LOAD_TIMES; i++) td_series_release(m->load_times[i]);
    td_series_release(m->queue_time);
    td_series_release(m->thread_time);
    td_series_release(m->prediction_time);
    td_series_release(m->handler_time);
    td_buf_fini(&m->ending.ids);
    td_reported_fini(&m->custom);
    free(m->totals.batches);
}

/* TorchServe's series appear with their first value. */
static td_series **torchserve_series(td_meters *m, bool names_version) {
    td_series **series = m->torchserve[names_version].series;
    if (m->torchserve[names_version].held) return series;
    m->torchserve[names_version].held = true;
    for (size_t i = 0; i < TD_TS_METER_COUNT; i++)
        series[i] = td_catalog_hold_builtin(m->metrics, torchserve_names[i], m->name,
                                            names_version ? m->version : "default", NULL);
    return series;
}

static void hold_batch_series(td_meters *m) {
    m->holds_batch_series = true;
    m->queue_time = td_catalog_hold_builtin(m->metrics, "QueueTime", "Host", NULL);
    m->thread_time = td_catalog_hold_builtin(m->metrics, "WorkerThreadTime", "Host", NULL);
    m->prediction_time =
        td_catalog_hold_builtin(m->metrics, "PredictionTime", m->name, "Model", NULL);
    m->logs_ids = td_series_is_logged(m->prediction_time);
}

static void note_ending(td_meters *m, const td_request *request, uint64_t now_us) {
    if (!m->holds_batch_series) hold_batch_series(m);
    td_buf *ids = &m->ending.ids;
    /* Those of another batch: its worker died, or they ended while it went on. */
    if (m->ending.sent_us != request->job.sent_us) ids->len = 0;
    m->ending.sent_us = request->job.sent_us;
    m->ending.ended_us = now_us;
    if (!m->logs_ids) return;
    if (ids->len) td_buf_add_char(ids, ',');
    td_buf_add_str(ids, request->id);
}

static void add_request(td_totals *t, const td_job *job, bool answered, uint64_t now_us) {
    td_tally *tally = answered ? &t->answered : &t->failed;
    tally->count++;
    if (!now_us) return; /* it was refused on arrival */
    tally->us += now_us - job->arrived_us;
    t->last_arrived_us = TD_MAX(t->last_arrived_us, job->arrived_us);
    if (answered) t->queued_us += job->sent_us - job->arrived_us;
}

static void add_batch(td_totals *t, uint32_t size, uint64_t busy_us) {
    if (size >= t->batch_sizes) {
        t->batches = td_realloc(t->batches, ((size_t)size + 1) * sizeof *t->batches);
        while (t->batch_sizes <= size) t->batches[t->batch_sizes++] = (td_tally){0};
    }
    t->batches[size].count++;
    t->batches[size].us += busy_us;
}

void td_meters_request(td_meters *m, const td_request *request, td_request_outcome outcome,
                       uint64_t now_us) {
    td_series **ts = torchserve_series(m, request->names_version);
    td_series_record(m->outcomes[outcome], 1);
    td_series_record(ts[TS_REQUESTS], 1);
    add_request(&m->totals, &request->job, outcome == TD_REQUEST_ANSWERED, now_us);
    if (outcome <= TD_REQUEST_FAILED && request->job.sent_us) note_ending(m, request, now_us);
    if (outcome != TD_REQUEST_ANSWERED) return;
    double total_us = (double)(now_us - request->job.arrived_us);
    double queued_us = (double)(request->job.sent_us - request->job.arrived_us);
    td_series_record(m->series[TD_METER_DURATION], total_us / 1e6);
    td_series_record(m->series[TD_METER_QUEUE_DURATION], queued_us / 1e6);
    td_series_record(ts[TS_LATENCY], total_us);
    td_series_record(ts[TS_QUEUE_LATENCY], queued_us);
    td_series_record(m->queue_time, queued_us / 1e3);
}

void td_meters_handler_time(td_meters *m, uint64_t busy_us) {
    if (!m->holds_handler_time)
        m->handler_time =
            td_catalog_hold_builtin(m->metrics, "HandlerTime", m->name, "Model", NULL);
    m->holds_handler_time = true;
    td_series_record_for(m->handler_time, (double)busy_us / 1e3, td_buf_str(&m->ending.ids));
}

void td_meters_batch(td_meters *m, uint32_t size, uint64_t busy_us) {
    if (!m->holds_batch_series) hold_batch_series(m);
    td_series_record_for(m->prediction_time, (double)busy_us / 1e3, td_buf_str(&m->ending.ids));
    add_batch(&m->totals, size, busy_us);
    td_series_record(m->series[TD_METER_BATCH_SIZE], size);
    td_series_record(m->series[TD_METER_BATCH_DURATION], (double)busy_us / 1e6);
    uint64_t away_us = m->ending.ended_us - m->ending.sent_us;
    if (away_us)
        td_series_record(m->thread_time, (double)(away_us - TD_MIN(busy_us, away_us)) / 1e3);
    m->ending.ids.len = 0;
    m->ending.sent_us = m->ending.ended_us = 0;
}

void td_meters_loaded(td_meters *m, const char *worker, uint64_t started_wall_us) {
    td_series **place = &m->load_times[m->loads++ % TD_MAX_LOAD_TIMES];
    td_series *series = td_catalog_hold_builtin(m->metrics, "WorkerLoadTime", worker, "Host", NULL);
    td_series_release(*place);
    *place = series;
    uint64_t now_us = td_wall_us(), took_ms = (now_us - TD_MIN(started_wall_us, now_us)) / TD_MS;
    td_series_record(series, (double)took_ms);
}

void td_meters_custom(td_meters *m, const td_wire_metric *metric) {
    td_reported_record(&m->custom, metric);
}

static bool on_output(void *meters, td_str line) {
    if (!td_str_starts_i(line, "[METRICS]")) return false;
    td_str_cut(&line, ']');
    return td_reported_record_line(&((td_meters *)meters)->custom, line);
}

void td_meters_listen(td_meters *m, td_tap *output) {
    td_tap_filter_by(output, on_output, m);
}
