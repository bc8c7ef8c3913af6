/* A series' lines in ts_metrics.log or model_metrics.log. All but the value, the request ids and
 * the time is spelt once, when the series is made. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log_line.h"
#include "metrics/internal.h"

struct td_metric_line {
    td_metrics *metrics;
    td_section section;
    td_buf before, after; /* the value */
    td_buf members;       /* in the JSON format */
};

/* A label may hold what a client wrote, which must not pose as further fields. */
static void add_field(td_buf *out, td_str text, const char *separators, const char *then) {
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        td_buf_add_char(out, (char)((unsigned char)c < ' ' || strchr(separators, c) ? '_' : c));
    }
    td_buf_add_str(out, td_str_of(then));
}

static void add_members(td_buf *out, td_str name, td_str unit, const td_pair *labels,
                        size_t count) {
    td_log_add_member(out, "metric", name);
    td_log_add_member(out, "unit", unit);
    td_buf_add_str(out, TD_STR(",\"dimensions\":{"));
    for (size_t i = 0; i < count; i++) {
        if (i) td_buf_add_char(out, ',');
        td_log_add_json(out, labels[i].name);
        td_buf_add_char(out, ':');
        td_log_add_json(out, labels[i].value);
    }
    td_buf_add_char(out, '}');
}

td_metric_line *td_metric_line_new(td_metrics *m, td_section section, td_str name, td_str unit,
                                   const td_pair *labels, size_t count) {
    td_metric_line *line = td_malloc(sizeof *line);
    *line = (td_metric_line){.metrics = m, .section = section};
    add_field(&line->before, name, "|:", ".");
    add_field(&line->before, unit, "|:", ":");
    td_buf_add_str(&line->after, TD_STR("|#"));
    for (size_t i = 0; i < count; i++) {
        add_field(&line->after, labels[i].name, "|,:", ":");
        add_field(&line->after, labels[i].value, "|,", i + 1 < count ? "," : "");
    }
    td_buf_printf(&line->after, "|#hostname:%s,", m->host);
    if (td_log_current_format() == TD_LOG_JSON)
        add_members(&line->members, name, unit, labels, count);
    return line;
}

void td_metric_line_free(td_metric_line *line) {
    if (!line) return;
    td_buf_fini(&line->before);
    td_buf_fini(&line->after);
    td_buf_fini(&line->members);
    free(line);
}

static void add_value_members(td_buf *out, double value, td_str request_ids) {
    td_buf_add_str(out, td_str_of(isfinite(value) ? ",\"value\":" : ",\"value\":null"));
    if (isfinite(value)) td_log_add_real(out, value);
    if (!request_ids.len) return;
    td_buf_add_str(out, TD_STR(",\"request_ids\":["));
    while (request_ids.len) {
        td_log_add_json(out, td_str_cut(&request_ids, ','));
        td_buf_add_char(out, request_ids.len ? ',' : ']');
    }
}

void td_metric_line_log(const td_metric_line *line, double value, td_str request_ids) {
    td_buf *text = &line->metrics->scratch[0], *members = &line->metrics->scratch[1];
    bool of_model = line->section == TD_MODEL_METRICS;
    text->len = members->len = 0;
    td_buf_add_str(text, td_buf_str(&line->before));
    td_log_add_real(text, value);
    td_buf_add_str(text, td_buf_str(&line->after));
    if (of_model) {
        td_buf_add_str(text, TD_STR("requestID:"));
        add_field(text, request_ids.len ? request_ids : TD_STR("null"), "|:", ",");
    }
    td_buf_add_str(text, TD_STR("timestamp:"));
    td_log_add_count(text, td_wall_us() / TD_SECOND);
    if (line->members.len) {
        td_buf_add_str(members, td_buf_str(&line->members));
        add_value_members(members, value, request_ids);
    }
    td_log_put(&(td_log_entry){.logger = of_model ? TD_LOGGER_MODEL_METRICS : TD_LOGGER_TS_METRICS,
                               .level = TD_INFO,
                               .text = td_buf_str(text),
                               .members = td_buf_str(members)});
}
