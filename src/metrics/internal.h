/* What this folder's files share. Private to it. */
#pragma once

#include "base/list.h"
#include "metrics/catalog.h"

typedef struct td_family td_family;
typedef struct td_metric_line td_metric_line;

struct td_metrics {
    td_link families;
    char host[256];
    json_t *listed[TD_SECTION_COUNT]; /* arrays of {name, type, unit, dimensions} */
    bool admits_unlisted[TD_SECTION_COUNT];
    enum { TD_LOG_NO_METRICS, TD_LOG_ALL_METRICS, TD_LOG_LEGACY_METRICS } logs;
    td_buf scratch[2]; /* for log lines */
};

struct td_series {
    td_link link;
    td_family *family;
    char *labels;    /* as written between the braces */
    bool last_comma; /* after the labels, as TorchServe writes them: scripts match on it */
    size_t holders;
    td_metric_line *line; /* NULL unless its values are logged */
    double value;         /* a histogram's sum */
    uint64_t buckets[];   /* not cumulative; the last is for values over every bound */
};

/* metrics.c */
extern const char *const td_metric_type_names[TD_HISTOGRAM + 1];
/* Has the family shown even without series, from now on. */
void td_metrics_declare(td_metrics *m, const td_metric *metric);

/* metric_line.c: `labels` lack the host name. */
td_metric_line *td_metric_line_new(td_metrics *m, td_section section, td_str name, td_str unit,
                                   const td_pair *labels, size_t count);
void td_metric_line_free(td_metric_line *line);
void td_metric_line_log(const td_metric_line *line, double value, td_str request_ids);

/* catalog_file.c: `path` is for warnings. On failure `listed` is unchanged. */
bool td_catalog_parse(td_str yaml, const char *path, json_t *listed[TD_SECTION_COUNT],
                      td_error *err);

/* catalog.c */
/* A new array, of what is listed when the user names no file. */
json_t *td_catalog_default(td_section section);
/* The last entry of that name, or NULL. */
const json_t *td_catalog_find(const json_t *entries, td_str name);

/* Whether Prometheus would see a name that begins with torchd_, as it does for "torchd.x". */
bool td_metric_name_is_ours(td_str name);
