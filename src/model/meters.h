/* A model's metrics: our own, TorchServe's, and those that its handler makes. */
#pragma once

#include "io/tap.h"
#include "metrics/reported.h"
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

const char *td_request_outcome_name(td_request_outcome outcome);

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

enum { TD_TS_METER_COUNT = 3, TD_MAX_LOAD_TIMES = 128 };

typedef struct {
    uint64_t count, us;
} td_tally;

/* Sums since the model was loaded, for the Open Inference Protocol's statistics. */
typedef struct {
    td_tally answered, failed; /* from arrival to the end */
    uint64_t queued_us;        /* the part of the first before a worker had them */
    uint64_t last_arrived_us;  /* of any request that was taken and has ended */
    td_tally *batches;         /* a worker's time, by the batch's size */
    uint32_t batch_sizes;      /* the length of that array */
} td_totals;

typedef struct {
    td_metrics *metrics;
    const char *name, *version;
    td_series *series[TD_METER_COUNT];
    td_series *outcomes[TD_REQUEST_OUTCOME_COUNT];
    struct {
        bool held;
        td_series *series[TD_TS_METER_COUNT];
    } torchserve[2]; /* by whether the request named the version */
    td_series *queue_time, *thread_time, *prediction_time, *handler_time;
    bool holds_batch_series, holds_handler_time, logs_ids;
    td_series *load_times[TD_MAX_LOAD_TIMES]; /* of the latest loads, as a ring */
    size_t loads;
    /* A batch's requests end just before it does, and leave here what its metrics need. */
    struct {
        uint64_t sent_us, ended_us;
        td_buf ids;
    } ending;
    td_reported custom;
    td_totals totals;
} td_meters;

/* Borrows the name and the version. */
void td_meters_init(td_meters *m, td_metrics *metrics, const char *name, const char *version);
void td_meters_fini(td_meters *m);
/* `now_us` is 0 for one that was never taken. */
void td_meters_request(td_meters *m, const td_request *request, td_request_outcome outcome,
                       uint64_t now_us);
/* Right after the requests that ended with it. */
void td_meters_batch(td_meters *m, uint32_t size, uint64_t busy_us);
/* Before `td_meters_batch`, for a native worker: Python's BaseHandler reports its own. */
void td_meters_handler_time(td_meters *m, uint64_t busy_us);
/* `worker` is its label. */
void td_meters_loaded(td_meters *m, const char *worker, uint64_t started_wall_us);
/* Drops, with one warning, what is over the limits or does not fit the series of its name. */
void td_meters_custom(td_meters *m, const td_wire_metric *metric);
/* Takes the [METRICS] lines of a worker's standard output, just opened, as metrics. */
void td_meters_listen(td_meters *m, td_tap *output);
