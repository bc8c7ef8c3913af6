#include "metrics/reported.h"

#include <math.h>
#include <stdlib.h>

#include "base/log.h"
#include "metrics/internal.h"

enum { MAX_KEY_BYTES = 2048, MAX_REQUEST_IDS_BYTES = 64 * 1024 };

typedef struct {
    td_link link;
    td_series *series; /* NULL if it was refused */
    bool whole_name;   /* the refusal holds for any type and labels */
    uint32_t type;
    size_t name_bytes, labels_bytes;
    char key[]; /* the name, then the labels */
} known_series;

void td_reported_init(td_reported *r, td_metrics *metrics, td_section section, const char *owner) {
    *r = (td_reported){.metrics = metrics, .section = section, .owner = owner};
    td_list_init(&r->series);
}

void td_reported_fini(td_reported *r) {
    TD_EACH(known_series, known, &r->series, link) {
        td_series_release(known->series);
        free(known);
    }
}

static void explain(const td_reported *r, td_str name, td_refusal why) {
    static const char *const reasons[] = {
        [TD_UNLISTED] = ("metrics_config does not list it. List it there, or set "
                         "model_metrics_auto_detect=true"),
        [TD_MISFIT] = "it has not as many dimensions as metrics_config lists for it",
        [TD_CLASH] = "its name is taken, or it has a repeated label or over 16 of them",
    };
    /* Nobody wrote code for these, so leaving them out of the file is no slip. */
    bool is_stock = r->section == TD_SERVER_METRICS || td_str_is(name, "HandlerTime");
    if (why != TD_UNLISTED || !is_stock)
        td_log(TD_WARN, "%s: the metric %.*s is dropped: %s", r->owner, TD_STR_ARG(name),
               reasons[why]);
}

/* NULL, with the reason, if the catalog refuses it. */
static td_series *hold(td_reported *r, const td_wire_metric *metric, td_refusal *why) {
    td_pair labels[TD_MAX_DIMENSIONS + 1]; /* one too many, for the catalog to refuse */
    td_shape shape = {metric->name, metric->unit, (td_metric_type)metric->type, labels, 0};
    td_str rest = metric->labels;
    while (shape.count < TD_COUNT(labels) && td_wire_take_pair(&rest, &labels[shape.count]))
        shape.count++;
    *why = TD_CLASH;
    if (metric->type > TD_HISTOGRAM) return NULL;
    return td_catalog_hold(r->metrics, r->section, &shape, why);
}

static known_series *find(td_reported *r, const td_wire_metric *metric) {
    TD_EACH(known_series, k, &r->series, link) {
        if (!td_str_eq((td_str){k->key, k->name_bytes}, metric->name)) continue;
        td_str labels = {k->key + k->name_bytes, k->labels_bytes};
        if (k->whole_name || (k->type == metric->type && td_str_eq(labels, metric->labels)))
            return k;
    }
    return NULL;
}

static known_series *add(td_reported *r, const td_wire_metric *metric) {
    known_series *k = td_malloc(sizeof *k + metric->name.len + metric->labels.len);
    *k = (known_series){
        .type = metric->type, .name_bytes = metric->name.len, .labels_bytes = metric->labels.len};
    memcpy(k->key, metric->name.ptr, k->name_bytes);
    memcpy(k->key + k->name_bytes, metric->labels.ptr, k->labels_bytes);
    td_list_append(&r->series, &k->link);
    r->count++;
    td_refusal why;
    k->series = hold(r, metric, &why);
    if (k->series) return k;
    k->whole_name = why == TD_UNLISTED;
    explain(r, metric->name, why);
    return k;
}

static void record(td_series *series, const td_wire_metric *metric) {
    if (!series) return;
    /* One such value would spoil a sum for good. */
    td_metric_type type = td_series_type(series);
    if ((type != TD_GAUGE && !isfinite(metric->value)) || (type == TD_COUNTER && metric->value < 0))
        return;
    td_str ids = {metric->request_ids.ptr, TD_MIN(metric->request_ids.len, MAX_REQUEST_IDS_BYTES)};
    td_series_record_for(series, metric->value, ids);
}

void td_reported_record(td_reported *r, const td_wire_metric *metric) {
    known_series *known = find(r, metric);
    bool fits = metric->name.len + metric->labels.len + metric->unit.len <= MAX_KEY_BYTES;
    if (!known && fits && r->count < TD_MAX_REPORTED_SERIES) known = add(r, metric);
    if (known) {
        record(known->series, metric);
        return;
    }
    if (!r->warned_of_limits)
        td_log(TD_WARN,
               "%s: metrics are dropped past %d series, or %d bytes of name and labels. The "
               "metrics log, if it is on, still gets those past the count",
               r->owner, TD_MAX_REPORTED_SERIES, MAX_KEY_BYTES);
    r->warned_of_limits = true;
    if (!fits || r->metrics->logs == TD_LOG_NO_METRICS) return;
    /* A line costs no memory, and those who read the log do label by user or by request. */
    td_refusal ignored;
    td_series *passing = hold(r, metric, &ignored);
    record(passing, metric);
    td_series_release(passing);
}

static bool read_head(td_str head, td_wire_metric *metric) {
    td_str title = td_str_cut(&head, ':');
    const char *dot = memrchr(title.ptr, '.', title.len);
    if (!dot || dot == title.ptr || !head.len) return false;
    metric->name = (td_str){title.ptr, (size_t)(dot - title.ptr)};
    metric->unit = (td_str){dot + 1, title.len - metric->name.len - 1};
    metric->type = td_str_is_i(metric->unit, "count") ? TD_COUNTER : TD_GAUGE;
    char *number = td_str_dup(head), *end = NULL;
    metric->value = strtod(number, &end);
    bool ok = !*end;
    free(number);
    return ok;
}

/* What follows the dimensions. */
static void read_field(td_str field, td_wire_metric *metric) {
    td_str key = td_str_cut(&field, ':');
    for (uint32_t type = 0; td_str_is(key, "#type") && type <= TD_HISTOGRAM; type++)
        if (td_str_is_i(field, td_metric_type_names[type])) metric->type = type;
    if (!td_str_is(key, "#hostname")) return;
    td_str_cut(&field, ',');
    td_str_cut(&field, ',');
    metric->request_ids = field;
}

bool td_reported_record_line(td_reported *r, td_str line) {
    td_wire_metric metric = {0};
    line = td_str_trim(line);
    if (!read_head(td_str_cut(&line, '|'), &metric) || !td_str_starts_i(line, "#")) return false;
    td_str_cut(&line, '#');
    td_buf labels = {0};
    for (td_str dimensions = td_str_cut(&line, '|'); dimensions.len;) {
        td_str value = td_str_cut(&dimensions, ','), name = td_str_cut(&value, ':');
        td_wire_put_pair(&labels, name, value);
    }
    while (line.len) read_field(td_str_cut(&line, '|'), &metric);
    metric.labels = td_buf_str(&labels);
    td_reported_record(r, &metric);
    td_buf_fini(&labels);
    return true;
}
