/* Series of numbers, and their Prometheus text. Loop thread only.
 * Whoever updates a series holds it, so an update is one addition and needs no look-up. A series
 * goes when its last holder lets go. */
#pragma once

#include "base/buf.h"

typedef enum { TD_COUNTER, TD_GAUGE, TD_HISTOGRAM } td_metric_type;

typedef struct {
    const char *name, *help;
    td_metric_type type;
    const double *bounds; /* a histogram's, ascending; must outlive the registry */
    size_t bound_count;
} td_metric;

typedef struct td_metrics td_metrics;
typedef struct td_series td_series;

td_metrics *td_metrics_new(void);
/* Every series must be released by now. */
void td_metrics_free(td_metrics *m);
/* The machine's name, for labels. */
td_str td_metrics_host(const td_metrics *m);
/* Writes the families named in `only`, or all if `count` is 0. */
void td_metrics_write(const td_metrics *m, const td_str *only, size_t count, td_buf *out);

/* Names and labels may hold any bytes: they are made valid. NULL if the name is in use with
 * another type, or two labels have one name. */
td_series *td_series_hold(td_metrics *m, const td_metric *metric, const td_pair *labels,
                          size_t count);
void td_series_release(td_series *s);
td_metric_type td_series_type(const td_series *s);
/* Adds to a counter, sets a gauge, or counts in a histogram. Does nothing to NULL. */
void td_series_record(td_series *s, double value);
/* The same, with the ids, joined by commas, that the value's line in the log names. */
void td_series_record_for(td_series *s, double value, td_str request_ids);
/* Whether there are such lines: see catalog.h. */
bool td_series_is_logged(const td_series *s);
/* A counter's or a gauge's value; 0 for NULL. */
double td_series_value(const td_series *s);

typedef struct {
    const double *bounds;
    size_t bound_count;
    const uint64_t *counts; /* not cumulative, and with one more for values over every bound */
} td_buckets;

/* A histogram's, borrowed; none for NULL. */
td_buckets td_series_buckets(const td_series *s);
