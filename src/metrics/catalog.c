#include "metrics/catalog.h"

#include <assert.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"
#include "metrics/internal.h"

typedef struct {
    const char *name;
    td_section section;
    td_metric_type type;
    const char *unit;
    const char *dimensions; /* the server's end in the host name; a model's get it added */
} builtin;

#define OF_HOST "Level Hostname"
#define OF_GPU "Level DeviceId Hostname"
#define OF_VERSION "model_name model_version hostname"

static const builtin builtins[] = {
    {"Requests2XX", TD_SERVER_METRICS, TD_COUNTER, "Count", OF_HOST},
    {"Requests4XX", TD_SERVER_METRICS, TD_COUNTER, "Count", OF_HOST},
    {"Requests5XX", TD_SERVER_METRICS, TD_COUNTER, "Count", OF_HOST},
    {"ts_inference_requests_total", TD_SERVER_METRICS, TD_COUNTER, "Count", OF_VERSION},
    {"ts_inference_latency_microseconds", TD_SERVER_METRICS, TD_COUNTER, "Microseconds",
     OF_VERSION},
    {"ts_queue_latency_microseconds", TD_SERVER_METRICS, TD_COUNTER, "Microseconds", OF_VERSION},
    {"QueueTime", TD_SERVER_METRICS, TD_GAUGE, "Milliseconds", OF_HOST},
    {"WorkerThreadTime", TD_SERVER_METRICS, TD_GAUGE, "Milliseconds", OF_HOST},
    {"WorkerLoadTime", TD_SERVER_METRICS, TD_GAUGE, "Milliseconds", "WorkerName " OF_HOST},
    {"CPUUtilization", TD_SERVER_METRICS, TD_GAUGE, "Percent", OF_HOST},
    {"MemoryUsed", TD_SERVER_METRICS, TD_GAUGE, "Megabytes", OF_HOST},
    {"MemoryAvailable", TD_SERVER_METRICS, TD_GAUGE, "Megabytes", OF_HOST},
    {"MemoryUtilization", TD_SERVER_METRICS, TD_GAUGE, "Percent", OF_HOST},
    {"DiskUsage", TD_SERVER_METRICS, TD_GAUGE, "Gigabytes", OF_HOST},
    {"DiskUtilization", TD_SERVER_METRICS, TD_GAUGE, "Percent", OF_HOST},
    {"DiskAvailable", TD_SERVER_METRICS, TD_GAUGE, "Gigabytes", OF_HOST},
    {"GPUMemoryUtilization", TD_SERVER_METRICS, TD_GAUGE, "Percent", OF_GPU},
    {"GPUMemoryUsed", TD_SERVER_METRICS, TD_GAUGE, "Megabytes", OF_GPU},
    {"GPUUtilization", TD_SERVER_METRICS, TD_GAUGE, "Percent", OF_GPU},
    {"HandlerTime", TD_MODEL_METRICS, TD_GAUGE, "ms", "ModelName Level"},
    {"PredictionTime", TD_MODEL_METRICS, TD_GAUGE, "ms", "ModelName Level"},
};

/* TorchServe's, whatever the unit. */
static const double bounds[] = {0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25,
                                0.5,   0.75, 1,     2.5,  5,     7.5, 10};

static const builtin *find_builtin(td_str name) {
    for (size_t i = 0; i < TD_COUNT(builtins); i++)
        if (td_str_is(name, builtins[i].name)) return &builtins[i];
    return NULL;
}

static json_t *dimensions_of(const builtin *b) {
    json_t *names = json_array();
    for (td_str rest = td_str_of(b->dimensions); rest.len;)
        json_array_append_new(names, td_json_str(td_str_cut(&rest, ' ')));
    return names;
}

json_t *td_catalog_default(td_section section) {
    json_t *entries = json_array();
    for (const builtin *b = builtins; b < builtins + TD_COUNT(builtins); b++)
        if (b->section == section)
            json_array_append_new(entries, json_pack("{ss ss ss so}", "name", b->name, "type",
                                                     td_metric_type_names[b->type], "unit", b->unit,
                                                     "dimensions", dimensions_of(b)));
    return entries;
}

static td_str text_of(const json_t *entry, const char *key) {
    return td_str_of(td_json_get_text(entry, key));
}

const json_t *td_catalog_find(const json_t *entries, td_str name) {
    for (size_t i = json_array_size(entries); i-- > 0;)
        if (td_str_eq(text_of(json_array_get(entries, i), "name"), name))
            return json_array_get(entries, i);
    return NULL;
}

static td_shape shape_of(const json_t *entry) {
    td_shape shape = {.name = text_of(entry, "name"), .unit = text_of(entry, "unit")};
    while (!td_str_is(text_of(entry, "type"), td_metric_type_names[shape.type])) shape.type++;
    return shape;
}

/* Free the result with `forget`. */
static td_metric define(const td_shape *shape) {
    return (td_metric){td_str_dup(shape->name),
                       td_format("Torchserve prometheus %s metric with unit: %.*s",
                                 td_metric_type_names[shape->type], TD_STR_ARG(shape->unit)),
                       shape->type, bounds, shape->type == TD_HISTOGRAM ? TD_COUNT(bounds) : 0};
}

static void forget(const td_metric *metric) {
    free((char *)metric->name);
    free((char *)metric->help);
}

/* `host_label` is empty for none. */
static td_series *hold(td_metrics *m, td_section section, const td_shape *shape,
                       td_str host_label) {
    td_pair labels[TD_MAX_DIMENSIONS + 1];
    size_t count = 0;
    for (; count < shape->count; count++) {
        labels[count] = shape->labels[count];
        if (td_str_eq(labels[count].name, host_label)) host_label.len = 0;
    }
    if (host_label.len) labels[count++] = (td_pair){host_label, td_metrics_host(m)};
    td_metric metric = define(shape);
    td_series *s = td_series_hold(m, &metric, labels, count);
    forget(&metric);
    if (!s || s->holders > 1) return s;

    s->last_comma = true;
    const builtin *b = find_builtin(shape->name);
    bool is_ts_counter = b && strncmp(b->name, "ts_", 3) == 0;
    if (m->logs == TD_LOG_ALL_METRICS || (m->logs == TD_LOG_LEGACY_METRICS && !is_ts_counter))
        s->line =
            td_metric_line_new(m, section, shape->name, shape->unit, shape->labels, shape->count);
    return s;
}

td_series *td_catalog_hold(td_metrics *m, td_section section, const td_shape *shape,
                           td_refusal *why) {
    const json_t *entry = td_catalog_find(m->listed[section], shape->name);
    *why = TD_UNLISTED;
    if (!entry && !m->admits_unlisted[section]) return NULL;
    *why = TD_CLASH;
    if (shape->count > TD_MAX_DIMENSIONS || td_metric_name_is_ours(shape->name)) return NULL;
    if (!entry) return hold(m, section, shape, TD_STR("Hostname"));

    const json_t *names = json_object_get(entry, "dimensions");
    td_pair labels[TD_MAX_DIMENSIONS];
    td_shape listed = shape_of(entry);
    listed.labels = labels;
    listed.count = json_array_size(names);
    td_str host_label = td_str_of(section == TD_MODEL_METRICS ? "Hostname" : "");
    if (section == TD_SERVER_METRICS && listed.count)
        host_label = td_str_of(json_string_value(json_array_get(names, --listed.count)));
    if (section == TD_MODEL_METRICS ? listed.count != shape->count : listed.count > shape->count) {
        *why = TD_MISFIT;
        return NULL;
    }
    for (size_t i = 0; i < listed.count; i++)
        labels[i] = (td_pair){td_str_of(json_string_value(json_array_get(names, i))),
                              shape->labels[i].value};
    return hold(m, section, &listed, host_label);
}

td_series *td_catalog_hold_builtin(td_metrics *m, const char *name, ...) {
    const builtin *b = find_builtin(td_str_of(name));
    assert(b);
    td_pair labels[TD_MAX_DIMENSIONS];
    td_shape shape = {td_str_of(name), td_str_of(b->unit), b->type, labels, 0};
    td_str names = td_str_of(b->dimensions);
    va_list values;
    va_start(values, name);
    for (const char *value; (value = va_arg(values, const char *));)
        labels[shape.count++] = (td_pair){td_str_cut(&names, ' '), td_str_of(value)};
    va_end(values);
    td_refusal ignored; /* told of at start-up */
    return td_catalog_hold(m, b->section, &shape, &ignored);
}

/* TorchServe starts with such entries, so they are no errors. */
static void warn_of_entry(const json_t *entry, td_section section, const td_settings *settings) {
    const char *path = td_text(settings, TD_S_METRICS_CONFIG);
    td_str name = text_of(entry, "name");
    const builtin *b = find_builtin(name);
    if (b && b->section == section) {
        json_t *expected = dimensions_of(b);
        size_t count = json_array_size(json_object_get(entry, "dimensions"));
        if (count != json_array_size(expected))
            td_log(TD_WARN,
                   "%s: %s has %zu dimensions, but its values are those of '%s', by position. List "
                   "%zu names",
                   path, b->name, count, b->dimensions, json_array_size(expected));
        json_decref(expected);
    } else if (section == TD_SERVER_METRICS && !*td_text(settings, TD_S_SYSTEM_METRICS_CMD)) {
        td_log(TD_WARN,
               "%s: %.*s in ts_metrics gets no values: the server has no such metric. Correct its "
               "name, or move it to model_metrics",
               path, TD_STR_ARG(name));
    }
}

static void read_mode(td_metrics *m, const td_settings *settings) {
    td_str mode = td_str_of(td_text(settings, TD_S_METRICS_MODE));
    m->logs = TD_LOG_ALL_METRICS;
    if (td_str_is_i(mode, "prometheus")) {
        m->logs = TD_LOG_NO_METRICS;
    } else if (td_str_is_i(mode, "legacy")) {
        m->logs = TD_LOG_LEGACY_METRICS;
    } else if (mode.len && !td_str_is_i(mode, "log")) { /* TorchServe starts with any word */
        td_log(TD_WARN, "metrics_mode: expected log, prometheus or legacy, got '%s'; taken as log",
               mode.ptr);
    }
}

static bool read_file(td_metrics *m, const char *path, td_error *err) {
    td_buf text = {0};
    bool ok = td_read_text(path, &text, err) &&
              (td_catalog_parse(td_buf_str(&text), path, m->listed, err) ||
               td_error_prefix(err, "%s: ", path));
    td_buf_fini(&text);
    return ok || td_error_prefix(err, "Invalid configuration: metrics_config: ");
}

bool td_catalog_configure(td_metrics *m, const td_settings *settings, td_error *err) {
    const char *path = td_text(settings, TD_S_METRICS_CONFIG);
    read_mode(m, settings);
    if (*path && !read_file(m, path, err)) return false;
    bool chosen = td_source_of(settings, TD_S_METRICS_AUTO_DETECT) != TD_FROM_DEFAULT;
    m->admits_unlisted[TD_SERVER_METRICS] = !*path;
    m->admits_unlisted[TD_MODEL_METRICS] =
        chosen ? td_enabled(settings, TD_S_METRICS_AUTO_DETECT) : !*path;

    for (td_section section = 0; section < TD_SECTION_COUNT; section++) {
        for (size_t i = 0; i < json_array_size(m->listed[section]); i++) {
            const json_t *entry = json_array_get(m->listed[section], i);
            td_shape shape = shape_of(entry);
            if (td_catalog_find(m->listed[section], shape.name) != entry) continue;
            if (*path) warn_of_entry(entry, section, settings);
            td_metric metric = define(&shape);
            td_metrics_declare(m, &metric);
            forget(&metric);
        }
    }
    return true;
}

json_t *td_catalog_for_workers(const td_metrics *m) {
    return json_pack("{sO sb}", "listed", m->listed[TD_MODEL_METRICS], "logged",
                     m->logs != TD_LOG_NO_METRICS);
}
