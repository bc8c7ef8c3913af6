#include "metrics/metrics.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/list.h"

typedef struct {
    td_link link, series;
    char *name, *help;
    td_metric_type type;
    const double *bounds;
    size_t bound_count;
} family;

struct td_series {
    td_link link;
    family *family;
    char *labels; /* as written between the braces */
    size_t holders;
    double value;       /* a histogram's sum */
    uint64_t buckets[]; /* not cumulative; the last is for values over every bound */
};

struct td_metrics {
    td_link families;
    char host[256];
};

td_metrics *td_metrics_new(void) {
    td_metrics *m = td_calloc(1, sizeof *m);
    td_list_init(&m->families);
    gethostname(m->host, sizeof m->host - 1);
    return m;
}

void td_metrics_free(td_metrics *m) {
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

static family *find_or_add_family(td_metrics *m, const td_metric *metric) {
    char *name = clean_name(td_str_of(metric->name));
    TD_EACH(family, f, &m->families, link) {
        if (strcmp(f->name, name) != 0) continue;
        free(name);
        return f->type == metric->type ? f : NULL;
    }
    td_buf help = {0};
    add_escaped(&help, td_str_of(metric->help), false);
    family *f = td_malloc(sizeof *f);
    *f = (family){.name = name,
                  .help = td_buf_cstr(&help),
                  .type = metric->type,
                  .bounds = metric->bounds,
                  .bound_count = metric->bound_count};
    td_list_init(&f->series);
    td_list_append(&m->families, &f->link);
    return f;
}

td_series *td_series_hold(td_metrics *m, const td_metric *metric, const td_pair *labels,
                          size_t count) {
    char *text = render_labels(labels, count);
    family *f = text ? find_or_add_family(m, metric) : NULL;
    if (!f) {
        free(text);
        return NULL;
    }
    TD_EACH(td_series, s, &f->series, link) {
        if (strcmp(s->labels, text) != 0) continue;
        free(text);
        s->holders++;
        return s;
    }
    td_series *s = td_calloc(1, sizeof *s + (f->bound_count + 1) * sizeof(uint64_t));
    s->family = f;
    s->labels = text;
    s->holders = 1;
    td_list_append(&f->series, &s->link);
    return s;
}

void td_series_release(td_series *s) {
    if (!s || --s->holders) return;
    family *f = s->family;
    td_list_remove(&s->link);
    free(s->labels);
    free(s);
    if (!td_list_empty(&f->series)) return;
    td_list_remove(&f->link);
    free(f->name);
    free(f->help);
    free(f);
}

void td_series_record(td_series *s, double value) {
    if (!s) return;
    const family *f = s->family;
    s->value = f->type == TD_GAUGE ? value : s->value + value;
    if (f->type != TD_HISTOGRAM) return;
    size_t i = 0;
    while (i < f->bound_count && value > f->bounds[i]) i++;
    s->buckets[i]++;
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

static void add_sample(td_buf *out, const td_series *s, const char *suffix, double value) {
    bool labelled = s->labels[0];
    td_buf_printf(out, "%s%s%s%s%s ", s->family->name, suffix, labelled ? "{" : "", s->labels,
                  labelled ? "}" : "");
    add_number(out, value);
    td_buf_add_char(out, '\n');
}

static void add_histogram(td_buf *out, const td_series *s) {
    const family *f = s->family;
    uint64_t count = 0;
    for (size_t i = 0; i <= f->bound_count; i++) {
        count += s->buckets[i];
        td_buf_printf(out, "%s_bucket{%s%sle=\"", f->name, s->labels, s->labels[0] ? "," : "");
        add_number(out, i < f->bound_count ? f->bounds[i] : (double)INFINITY);
        td_buf_printf(out, "\"} %" PRIu64 ".0\n", count);
    }
    add_sample(out, s, "_count", (double)count);
    add_sample(out, s, "_sum", s->value);
}

void td_metrics_write(const td_metrics *m, const td_str *only, size_t count, td_buf *out) {
    static const char *const types[] = {"counter", "gauge", "histogram"};
    TD_EACH(family, f, &m->families, link) {
        bool wanted = count == 0;
        for (size_t i = 0; i < count; i++) wanted |= td_str_is(only[i], f->name);
        if (!wanted) continue;
        td_buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", f->name, f->help, f->name,
                      types[f->type]);
        TD_EACH(td_series, s, &f->series, link) {
            if (f->type == TD_HISTOGRAM) {
                add_histogram(out, s);
            } else {
                add_sample(out, s, "", s->value);
            }
        }
    }
}
