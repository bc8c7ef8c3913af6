/* A model's metrics: our own, TorchServe's, and those that its handler makes. */
#pragma once

#include "base/list.h"
#include "metrics/metrics.h"
#include "model/request.h"

typedef enum {
    TD_REQUEST_ANSWERED,
    TD_REQUEST_INVALID,
    TD_REQUEST_FAILED,
    TD_REQUEST_EXPIRED,
    TD_REQUEST_CANCELLED,
    TD_REQUEST_QUEUE_FULL,
    TD_REQUEST_UNAVAILABLE,
    TD_REQUEST_OUTCOME_COUNT,
} td_request_outcome;

typedef enum {
    TD_METER_DURATION,
    TD_METER_QUEUE_DURATION,
    TD_METER_BATCH_SIZE,
    TD_METER_BATCH_DURATION,
    TD_METER_QUEUE_DEPTH,
    TD_METER_WORKERS_READY,
    TD_METER_RESTARTS,
    TD_METER_COUNT,
} td_meter;

enum { TD_TS_METER_COUNT = 3, TD_MAX_CUSTOM_SERIES = 1000 };

typedef struct {
    td_metrics *metrics;
    const char *name, *version;
    td_series *series[TD_METER_COUNT];
    td_series *outcomes[TD_REQUEST_OUTCOME_COUNT];
    td_series *torchserve[2][TD_TS_METER_COUNT]; /* by whether the request named the version */
    td_series *prediction_time;
    td_link custom;
    size_t custom_count;
    bool warned_of_limits;
} td_meters;

/* Borrows the name and the version. */
void td_meters_init(td_meters *m, td_metrics *metrics, const char *name, const char *version);
void td_meters_fini(td_meters *m);
void td_meters_request(td_meters *m, const td_request *request, td_request_outcome outcome,
                       uint64_t now_us);
void td_meters_batch(td_meters *m, uint32_t size, uint64_t busy_us);
/* Drops, with one warning, what is over the limits or does not fit the series of its name. */
void td_meters_custom(td_meters *m, const td_wire_metric *metric);
