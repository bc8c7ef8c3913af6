#include "workflow/meters.h"

static const double seconds[] = {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                 0.25,   0.5,   1,      2.5,   5,    10,    30,   120};

static const td_metric requests = {"torchd_workflow_requests_total",
                                   "A workflow's requests, by how they ended", TD_COUNTER, NULL, 0};
static const td_metric duration = {"torchd_workflow_duration_seconds",
                                   "From arrival to the answer, for answered requests",
                                   TD_HISTOGRAM, seconds, TD_COUNT(seconds)};
static const td_metric retries = {"torchd_workflow_node_retries_total",
                                  "Times that a node was tried again", TD_COUNTER, NULL, 0};
static const td_metric failures = {"torchd_workflow_node_failures_total",
                                   "A workflow's requests that failed at this node", TD_COUNTER,
                                   NULL, 0};

void td_workflow_meters_init(td_workflow_meters *m, td_metrics *metrics, const char *name,
                             const td_graph *graph) {
    td_pair labels[2] = {{TD_STR("workflow"), td_str_of(name)}};
    m->duration = td_series_hold(metrics, &duration, labels, 1);
    for (td_request_outcome i = 0; i < TD_REQUEST_OUTCOME_COUNT; i++) {
        labels[1] = (td_pair){TD_STR("outcome"), td_str_of(td_request_outcome_name(i))};
        m->outcomes[i] = td_series_hold(metrics, &requests, labels, 2);
    }
    for (unsigned node = 0; node < graph->count; node++) {
        labels[1] = (td_pair){TD_STR("node"), td_str_of(graph->names[node])};
        m->retries[node] = td_series_hold(metrics, &retries, labels, 2);
        m->failures[node] = td_series_hold(metrics, &failures, labels, 2);
    }
}

void td_workflow_meters_fini(td_workflow_meters *m) {
    td_series_release(m->duration);
    for (size_t i = 0; i < TD_COUNT(m->outcomes); i++) td_series_release(m->outcomes[i]);
    for (size_t node = 0; node < TD_MAX_NODES; node++) {
        td_series_release(m->retries[node]);
        td_series_release(m->failures[node]);
    }
}

static td_request_outcome outcome_of(td_code code) {
    switch (code) {
    case TD_OK:
        return TD_REQUEST_ANSWERED;
    case TD_INVALID:
        return TD_REQUEST_INVALID;
    case TD_EXPIRED:
        return TD_REQUEST_EXPIRED;
    case TD_QUEUE_FULL:
        return TD_REQUEST_QUEUE_FULL;
    case TD_UNAVAILABLE:
        return TD_REQUEST_UNAVAILABLE;
    default:
        return TD_REQUEST_FAILED;
    }
}

void td_workflow_meters_request(td_workflow_meters *m, td_code code, uint64_t duration_us) {
    td_series_record(m->outcomes[outcome_of(code)], 1);
    if (code == TD_OK) td_series_record(m->duration, (double)duration_us / 1e6);
}
