#include "model/meters.h"

#include <math.h>
#include <stdlib.h>

#include "base/log.h"

#define BOUNDS(array) (array), TD_COUNT(array)

enum { MAX_CUSTOM_LABELS = 16, MAX_CUSTOM_BYTES = 2048 };

static const double seconds[] = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                                 0.1,    0.25,    0.5,    1,     2.5,    5,     10,   30,    120};
static const double sizes[] = {1, 2, 4, 8, 16, 32, 64, 128, 256};
static const double torchserve_bounds[] = {0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25,
                                           0.5,   0.75, 1,     2.5,  5,     7.5, 10};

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
static const char *const outcome_names[TD_REQUEST_OUTCOME_COUNT] = {
    "answered", "invalid", "failed", "expired", "cancelled", "queue_full", "unavailable"};

enum { TS_REQUESTS, TS_LATENCY, TS_QUEUE_LATENCY };
static const td_metric torchserve[TD_TS_METER_COUNT] = {
    {"ts_inference_requests_total", "Requests", TD_COUNTER, NULL, 0},
    {"ts_inference_latency_microseconds", "Time to answer, summed", TD_COUNTER, NULL, 0},
    {"ts_queue_latency_microseconds", "Time in the queue, summed", TD_COUNTER, NULL, 0},
};
static const td_metric prediction_time = {"PredictionTime", "The last batch's time, in ms",
                                          TD_GAUGE, NULL, 0};

typedef struct {
    td_link link;
    td_series *series; /* NULL if it was refused */
    uint32_t type;
    size_t name_bytes, labels_bytes;
    char key[]; /* the name, then the labels */
} custom_series;

void td_meters_init(td_meters *m, td_metrics *metrics, const char *name, const char *version) {
    *m = (td_meters){.metrics = metrics, .name = name, .version = version};
    td_list_init(&m->custom);
    td_pair labels[] = {{TD_STR("model"), td_str_of(name)},
                        {TD_STR("version"), td_str_of(version)},
                        {TD_STR("outcome"), TD_STR("")}};
    for (size_t i = 0; i < TD_METER_COUNT; i++)
        m->series[i] = td_series_hold(metrics, &own[i], labels, 2);
    for (size_t i = 0; i < TD_REQUEST_OUTCOME_COUNT; i++) {
        labels[2].value = td_str_of(outcome_names[i]);
        m->outcomes[i] = td_series_hold(metrics, &requests, labels, 3);
    }
}

void td_meters_fini(td_meters *m) {
    for (size_t i = 0; i < TD_METER_COUNT; i++) td_series_release(m->series[i]);
    for (size_t i = 0; i < TD_REQUEST_OUTCOME_COUNT; i++) td_series_release(m->outcomes[i]);
    for (size_t i = 0; i < TD_TS_METER_COUNT; i++) {
        td_series_release(m->torchserve[0][i]);
        td_series_release(m->torchserve[1][i]);
    }
    td_series_release(m->prediction_time);
    TD_EACH(custom_series, custom, &m->custom, link) {
        td_series_release(custom->series);
        free(custom);
    }
}

/* TorchServe's series appear with their first value. */
static td_series **torchserve_series(td_meters *m, bool names_version) {
    td_series **series = m->torchserve[names_version];
    if (series[0]) return series;
    td_pair labels[] = {
        {TD_STR("model_name"), td_str_of(m->name)},
        {TD_STR("model_version"), td_str_of(names_version ? m->version : "default")},
        {TD_STR("hostname"), td_metrics_host(m->metrics)}};
    for (size_t i = 0; i < TD_TS_METER_COUNT; i++)
        series[i] = td_series_hold(m->metrics, &torchserve[i], labels, TD_COUNT(labels));
    return series;
}

void td_meters_request(td_meters *m, const td_request *request, td_request_outcome outcome,
                       uint64_t now_us) {
    td_series **ts = torchserve_series(m, request->names_version);
    td_series_record(m->outcomes[outcome], 1);
    td_series_record(ts[TS_REQUESTS], 1);
    if (outcome != TD_REQUEST_ANSWERED) return;
    double total_us = (double)(now_us - request->job.arrived_us);
    double queued_us = (double)(request->job.sent_us - request->job.arrived_us);
    td_series_record(m->series[TD_METER_DURATION], total_us / 1e6);
    td_series_record(m->series[TD_METER_QUEUE_DURATION], queued_us / 1e6);
    td_series_record(ts[TS_LATENCY], total_us);
    td_series_record(ts[TS_QUEUE_LATENCY], queued_us);
}

void td_meters_batch(td_meters *m, uint32_t size, uint64_t busy_us) {
    if (!m->prediction_time) {
        td_pair labels[] = {{TD_STR("ModelName"), td_str_of(m->name)},
                            {TD_STR("Level"), TD_STR("Model")},
                            {TD_STR("Hostname"), td_metrics_host(m->metrics)}};
        m->prediction_time = td_series_hold(m->metrics, &prediction_time, labels, TD_COUNT(labels));
    }
    td_series_record(m->prediction_time, (double)busy_us / 1e3);
    td_series_record(m->series[TD_METER_BATCH_SIZE], size);
    td_series_record(m->series[TD_METER_BATCH_DURATION], (double)busy_us / 1e6);
}

static td_series *hold_custom(td_meters *m, const td_wire_metric *metric) {
    td_pair labels[MAX_CUSTOM_LABELS + 1];
    size_t count = 0;
    bool has_host = false;
    td_str rest = metric->labels;
    for (; count < MAX_CUSTOM_LABELS && td_wire_take_pair(&rest, &labels[count]); count++)
        has_host |= td_str_is(labels[count].name, "Hostname");
    if (!has_host) labels[count++] = (td_pair){TD_STR("Hostname"), td_metrics_host(m->metrics)};
    if (rest.len || metric->type > TD_HISTOGRAM || td_str_starts_i(metric->name, "torchd_"))
        return NULL;

    char *name = td_str_dup(metric->name);
    char *help = td_format("From a handler; unit: %.*s", TD_STR_ARG(metric->unit));
    bool histogram = metric->type == TD_HISTOGRAM;
    td_metric definition = {name, help, (td_metric_type)metric->type, torchserve_bounds,
                            histogram ? TD_COUNT(torchserve_bounds) : 0};
    td_series *series = td_series_hold(m->metrics, &definition, labels, count);
    free(name);
    free(help);
    return series;
}

static custom_series *find_or_add_custom(td_meters *m, const td_wire_metric *metric) {
    TD_EACH(custom_series, c, &m->custom, link) {
        if (c->type == metric->type && td_str_eq((td_str){c->key, c->name_bytes}, metric->name) &&
            td_str_eq((td_str){c->key + c->name_bytes, c->labels_bytes}, metric->labels))
            return c;
    }
    size_t key_bytes = metric->name.len + metric->labels.len;
    if (m->custom_count >= TD_MAX_CUSTOM_SERIES ||
        key_bytes + metric->unit.len > MAX_CUSTOM_BYTES) {
        if (!m->warned_of_limits)
            td_log(TD_WARN,
                   "%s: metrics are dropped past %d series, or %d bytes of name and labels",
                   m->name, TD_MAX_CUSTOM_SERIES, MAX_CUSTOM_BYTES);
        m->warned_of_limits = true;
        return NULL;
    }
    custom_series *c = td_malloc(sizeof *c + key_bytes);
    *c = (custom_series){.series = hold_custom(m, metric),
                         .type = metric->type,
                         .name_bytes = metric->name.len,
                         .labels_bytes = metric->labels.len};
    memcpy(c->key, metric->name.ptr, c->name_bytes);
    memcpy(c->key + c->name_bytes, metric->labels.ptr, c->labels_bytes);
    td_list_append(&m->custom, &c->link);
    m->custom_count++;
    if (!c->series)
        td_log(TD_WARN,
               "%s: the metric %.*s is dropped: its name is taken, or it has a repeated label or "
               "over %d of them",
               m->name, TD_STR_ARG(metric->name), MAX_CUSTOM_LABELS);
    return c;
}

void td_meters_custom(td_meters *m, const td_wire_metric *metric) {
    /* One such value would spoil a sum for good. */
    if (metric->type != TD_GAUGE && !isfinite(metric->value)) return;
    if (metric->type == TD_COUNTER && metric->value < 0) return;
    custom_series *custom = find_or_add_custom(m, metric);
    if (custom) td_series_record(custom->series, metric->value);
}
