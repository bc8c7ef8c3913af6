#include "metrics/metrics.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "metrics/internal.h"

struct td_family {
    td_link link, series;
    void *by_labels; /* the same series, in a search tree */
    char *name, *help;
    td_metric_type type;
    const double *bounds;
    size_t bound_count;
    bool declared;
};

const char *const td_metric_type_names[] = {"counter", "gauge", "histogram"};

td_metrics *td_metrics_new(void) {
    td_metrics *m = td_calloc(1, sizeof *m);
    td_list_init(&m->families);
    gethostname(m->host, sizeof m->host - 1);
    for (td_section section = 0; section < TD_SECTION_COUNT; section++) {
        m->listed[section] = td_catalog_default(section);
        m->admits_unlisted[section] = true;
    }
    return m;
}

static void free_family(td_family *f) {
    td_list_remove(&f->link);
    free(f->name);
    free(f->help);
    free(f);
}

void td_metrics_free(td_metrics *m) {
    if (!m) return;
    TD_EACH(td_family, f, &m->families, link) free_family(f);
    for (td_section section = 0; section < TD_SECTION_COUNT; section++)
        json_decref(m->listed[section]);
    for (size_t i = 0; i < TD_COUNT(m->scratch); i++) td_buf_fini(&m->scratch[i]);
    free(m);
}

td_str td_metrics_host(const td_metrics *m) {
    return td_str_of(m->host);
}

static char *clean_name(td_str name) {
    td_buf clean = {0};
    if (name.len == 0 || isdigit((unsigned char)name.ptr[0])) td_buf_add_char(&clean, '_');
    for (size_t i = 0; i < name.len; i++) {
        unsigned char c = (unsigned char)name.ptr[i];
        td_buf_add_char(&clean, (char)(c < 0x80 && isalnum(c) ? c : '_'));
    }
    return td_buf_cstr(&clean);
}

bool td_metric_name_is_ours(td_str name) {
    char *shown = clean_name(name);
    bool is_ours = td_str_starts_i(td_str_of(shown), "torchd_");
    free(shown);
    return is_ours;
}

static void add_escaped(td_buf *out, td_str text, bool quoted) {
    td_buf clean = {0};
    td_buf_add_utf8(&clean, text);
    for (size_t i = 0; i < clean.len; i++) {
        char c = clean.ptr[i];
        if (c == '\\' || c == '\n' || (quoted && c == '"')) td_buf_add_char(out, '\\');
        td_buf_add_char(out, (char)(c == '\n' ? 'n' : c));
    }
    td_buf_fini(&clean);
}

/* NULL if a name repeats or is reserved, which would make Prometheus refuse the whole page. */
static char *render_labels(const td_pair *labels, size_t count) {
    td_buf text = {0}, seen = {0};
    td_buf_printf(&seen, ",le,__name__,");
    bool distinct = true;
    for (size_t i = 0; distinct && i < count; i++) {
        char *name = clean_name(labels[i].name);
        char *listed = td_format(",%s,", name);
        distinct = !strstr(td_buf_cstr(&seen), listed);
        td_buf_printf(&seen, "%s,", name);
        td_buf_printf(&text, "%s%s=\"", i ? "," : "", name);
        add_escaped(&text, labels[i].value, true);
        td_buf_add_char(&text, '"');
        free(listed);
        free(name);
    }
    td_buf_fini(&seen);
    if (distinct) return td_buf_cstr(&text);
    td_buf_fini(&text);
    return NULL;
}

static td_family *find_or_add_family(td_metrics *m, const td_metric *metric) {
    char *name = clean_name(td_str_of(metric->name));
    TD_EACH(td_family, f, &m->families, link) {
        if (strcmp(f->name, name) != 0) continue;
        free(name);
        return f->type == metric->type ? f : NULL;
    }
    td_buf help = {0};
    add_escaped(&help, td_str_of(metric->help), false);
    td_family *f = td_malloc(sizeof *f);
    *f = (td_family){.name = name,
                     .help = td_buf_cstr(&help),
                     .type = metric->type,
                     .bounds = metric->bounds,
                     .bound_count = metric->bound_count};
    td_list_init(&f->series);
    td_list_append(&m->families, &f->link);
    return f;
}

static int compare_labels(const void *a, const void *b) {
    return strcmp(((const td_series *)a)->labels, ((const td_series *)b)->labels);
}

td_series *td_series_hold(td_metrics *m, const td_metric *metric, const td_pair *labels,
                          size_t count) {
    char *text = render_labels(labels, count);
    td_family *f = text ? find_or_add_family(m, metric) : NULL;
    if (!f) {
        free(text);
        return NULL;
    }
    td_series **known =
        (td_series **)tfind(&(td_series){.labels = text}, &f->by_labels, compare_labels);
    if (known) {
        free(text);
        (*known)->holders++;
        return *known;
    }
    td_series *s = td_calloc(1, sizeof *s + (f->bound_count + 1) * sizeof(uint64_t));
    s->family = f;
    s->labels = text;
    s->holders = 1;
    td_list_append(&f->series, &s->link);
    if (!tsearch(s, &f->by_labels, compare_labels)) abort(); /* no memory */
    return s;
}

void td_metrics_declare(td_metrics *m, const td_metric *metric) {
    td_family *f = find_or_add_family(m, metric);
    if (f) f->declared = true;
}

void td_series_release(td_series *s) {
    if (!s || --s->holders) return;
    td_family *f = s->family;
    td_list_remove(&s->link);
    tdelete(s, &f->by_labels, compare_labels);
    td_metric_line_free(s->line);
    free(s->labels);
    free(s);
    if (td_list_empty(&f->series) && !f->declared) free_family(f);
}

td_metric_type td_series_type(const td_series *s) {
    return s->family->type;
}

bool td_series_is_logged(const td_series *s) {
    return s && s->line;
}

static inline void record(td_series *s, double value, td_str request_ids) {
    if (!s) return;
    const td_family *f = s->family;
    s->value = f->type == TD_GAUGE ? value : s->value + value;
    if (f->type == TD_HISTOGRAM) {
        size_t i = 0;
        while (i < f->bound_count && value > f->bounds[i]) i++;
        s->buckets[i]++;
    }
    if (s->line) td_metric_line_log(s->line, value, request_ids);
}

void td_series_record(td_series *s, double value) {
    record(s, value, TD_STR(""));
}

void td_series_record_for(td_series *s, double value, td_str request_ids) {
    record(s, value, request_ids);
}

double td_series_value(const td_series *s) {
    return s ? s->value : 0;
}

td_buckets td_series_buckets(const td_series *s) {
    if (!s) return (td_buckets){0};
    return (td_buckets){s->family->bounds, s->family->bound_count, s->buckets};
}

static void add_number(td_buf *out, double value) {
    if (isinf(value)) {
        td_buf_add_str(out, value > 0 ? TD_STR("+Inf") : TD_STR("-Inf"));
    } else if (isnan(value)) {
        td_buf_add_str(out, TD_STR("NaN"));
    } else {
        char text[32];
        snprintf(text, sizeof text, "%.15g", value);
        /* With a point, as TorchServe writes them: scripts match on "1.0". */
        td_buf_printf(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
    }
}

static const char *closing(const td_series *s) {
    return s->last_comma ? ",}" : "}";
}

static void add_sample(td_buf *out, const td_series *s, const char *suffix, double value) {
    bool labelled = s->labels[0];
    td_buf_printf(out, "%s%s%s%s%s ", s->family->name, suffix, labelled ? "{" : "", s->labels,
                  labelled ? closing(s) : "");
    add_number(out, value);
    td_buf_add_char(out, '\n');
}

static void add_histogram(td_buf *out, const td_series *s) {
    const td_family *f = s->family;
    uint64_t count = 0;
    for (size_t i = 0; i <= f->bound_count; i++) {
        count += s->buckets[i];
        td_buf_printf(out, "%s_bucket{%s%sle=\"", f->name, s->labels, s->labels[0] ? "," : "");
        add_number(out, i < f->bound_count ? f->bounds[i] : (double)INFINITY);
        td_buf_printf(out, "\"%s %" PRIu64 ".0\n", closing(s), count);
    }
    add_sample(out, s, "_count", (double)count);
    add_sample(out, s, "_sum", s->value);
}

void td_metrics_write(const td_metrics *m, const td_str *only, size_t count, td_buf *out) {
    TD_EACH(td_family, f, &m->families, link) {
        bool wanted = count == 0;
        for (size_t i = 0; i < count; i++) wanted |= td_str_is(only[i], f->name);
        if (!wanted) continue;
        td_buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", f->name, f->help, f->name,
                      td_metric_type_names[f->type]);
        TD_EACH(td_series, s, &f->series, link) {
            if (f->type == TD_HISTOGRAM) {
                add_histogram(out, s);
            } else {
                add_sample(out, s, "", s->value);
            }
        }
    }
}
