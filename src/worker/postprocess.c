#include "worker/postprocess.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "tensor/json.h"
#include "tensor/json_write.h"
#include "worker/labels.h"
#include "worker/scores.h"
#include "worker/section.h"

#define KEYS "output, softmax, top_k, argmax, labels"
#define DEFAULT_LABELS "index_to_name.json"

enum { MAX_TOP_K = 1000, CLASSIFIER_TOP_K = 5 };

static bool read_labels(td_postprocess *p, td_error *err) {
    if (p->labels_path) p->labels = td_labels_read(p->labels_path, err);
    return p->labels || !p->labels_path;
}

bool td_postprocess_classifier(td_postprocess *p, bool indented, td_error *err) {
    *p = (td_postprocess){.softmax = true,
                          .top_k = CLASSIFIER_TOP_K,
                          .like_python = true,
                          .indented = indented,
                          .labels_path = td_is_file(DEFAULT_LABELS) ? DEFAULT_LABELS : NULL};
    return read_labels(p, err);
}

bool td_postprocess_read(td_postprocess *p, const td_worker_config *config, td_error *err) {
    td_section s = td_section_of(config, "postprocess", err);
    *p = (td_postprocess){0};
    if (!json_is_object(s.value)) return td_section_refuse(&s, NULL, "a mapping of " KEYS);
    int64_t top_k = 0;
    if (!td_section_check_keys(&s, KEYS) || !td_section_flag(&s, "softmax", &p->softmax) ||
        !td_section_flag(&s, "argmax", &p->argmax) ||
        !td_section_count(&s, "top_k", 1, MAX_TOP_K, &top_k))
        return false;
    p->top_k = (size_t)top_k;
    if (p->argmax && p->top_k)
        return td_fail(err, TD_INVALID_MODEL,
                       "postprocess in the model's YAML has both top_k and argmax; keep one");
    const json_t *output = td_section_get(&s, "output"), *labels = td_section_get(&s, "labels");
    p->output_name = json_string_value(output);
    if (output && !p->output_name) return td_section_refuse(&s, "output", "an output's name");
    if (json_is_true(labels) || (!labels && td_is_file(DEFAULT_LABELS)))
        p->labels_path = DEFAULT_LABELS;
    else if (!json_is_false(labels) && !td_section_file(&s, "labels", &p->labels_path))
        return false;
    return read_labels(p, err);
}

void td_postprocess_fini(td_postprocess *p) {
    json_decref(p->labels);
    p->labels = NULL;
}

static td_dtype_family family_of(const td_tensor_spec *spec) {
    return td_dtype_about(td_spec_type_or(spec, TD_FP32))->family;
}

static const td_tensor_spec *first_of_floats(const td_specs *outputs) {
    for (size_t i = 0; i < outputs->count; i++)
        if (family_of(&outputs->items[i]) == TD_FAMILY_FLOAT) return &outputs->items[i];
    return &outputs->items[0];
}

/* A network that ends in pooling gives [N, classes, 1, 1]. */
static int rank_of_scores(const int64_t *shape, int rank) {
    return rank == 4 && shape[2] == 1 && shape[3] == 1 ? 2 : rank;
}

static bool lacks_label(const td_postprocess *p, size_t number, td_error *err) {
    return td_fail(err, TD_MODEL_FAILED, "%s has no label for class %zu", p->labels_path, number);
}

bool td_postprocess_bind(td_postprocess *p, const td_specs *outputs, td_error *err) {
    const td_tensor_spec *spec = p->output_name ? td_specs_find(outputs, td_str_of(p->output_name))
                                                : first_of_floats(outputs);
    if (!spec || family_of(spec) == TD_FAMILY_BYTES) {
        td_fail(err, TD_INVALID_MODEL,
                "postprocess needs an output of numbers, and '%.100s' is none",
                spec ? spec->name : p->output_name);
        return td_specs_explain(outputs, "outputs", err);
    }
    p->output = (size_t)(spec - outputs->items);
    int rank = rank_of_scores(spec->shape, spec->rank);
    /* Python misses a label only when its class comes up. */
    int64_t classes = p->labels && !p->like_python && rank > 0 ? spec->shape[rank - 1] : 0;
    for (int64_t number = 0; number < classes; number++)
        if (!td_labels_find(p->labels, (size_t)number)) return lacks_label(p, (size_t)number, err);
    return true;
}

typedef struct {
    const td_postprocess *p;
    td_tensor t;
    size_t classes;
    double *scores; /* one row's */
    size_t *best;
    td_writer *w;
    td_error *err;
} answer;

static void write_score(const answer *a, double score) {
    float single = (float)score;
    if (a->p->like_python && isnan(score)) {
        td_writer_text(a->w, "NaN");
        return;
    }
    td_tensor number = td_tensor_of(TD_FP64);
    number.data = &score;
    if (a->p->like_python) {
        score = single; /* and printed as the double that tolist() makes of it */
    } else if (a->t.dtype != TD_FP64) {
        number.dtype = TD_FP32;
        number.data = &single;
    }
    td_json_write_nested(a->w, &number);
}

/* Labels repeat (ImageNet has two cranes), and an object's keys must not. A Python dict keeps the
 * last score in the first place; otherwise the higher one stays. */
static bool collect(const answer *a, size_t count, json_t *numbers_by_key) {
    for (size_t i = 0; i < count; i++) {
        size_t number = a->p->top_k ? a->best[i] : i;
        char unnamed[TD_JSON_NUMBER_BYTES];
        snprintf(unnamed, sizeof unnamed, "\"%zu\"", number);
        const char *key = a->p->labels ? td_labels_find(a->p->labels, number) : unnamed;
        if (!key) return lacks_label(a->p, number, a->err);
        const json_t *earlier = json_object_get(numbers_by_key, key);
        if (!earlier || a->p->like_python ||
            a->scores[number] > a->scores[json_integer_value(earlier)])
            json_object_set_new(numbers_by_key, key, json_integer((json_int_t)number));
    }
    return true;
}

static bool write_object(const answer *a, size_t count) {
    json_t *numbers_by_key = json_object(), *number = NULL;
    bool ok = collect(a, count, numbers_by_key), indented = a->p->indented;
    const char *key = NULL;
    char before = '{';
    json_object_foreach(numbers_by_key, key, number) {
        td_writer_char(a->w, before);
        if (indented) td_writer_text(a->w, "\n  ");
        td_writer_text(a->w, key);
        td_writer_text(a->w, indented ? ": " : ":");
        write_score(a, a->scores[json_integer_value(number)]);
        before = ',';
    }
    td_writer_text(a->w, indented ? "\n}" : "}");
    json_decref(numbers_by_key);
    return ok;
}

static bool write_class(const answer *a, size_t number) {
    if (!a->p->labels) {
        td_json_write_count(a->w, number);
        return true;
    }
    const char *label = td_labels_find(a->p->labels, number);
    if (label) td_writer_text(a->w, label);
    return label || lacks_label(a->p, number, a->err);
}

static bool write_row(const answer *a, size_t row) {
    const td_postprocess *p = a->p;
    size_t k = p->argmax ? 1 : TD_MIN(p->top_k, a->classes);
    td_scores_load(&a->t, row * a->classes, a->classes, a->scores);
    if (k) td_scores_top(a->scores, a->classes, k, a->best);
    if (p->argmax) return write_class(a, a->best[0]);
    if (p->softmax) td_scores_softmax(a->scores, a->classes);
    if (k || p->labels) return write_object(a, k ? k : a->classes);
    for (size_t i = 0; i < a->classes; i++) {
        td_writer_char(a->w, i ? ',' : '[');
        write_score(a, a->scores[i]);
    }
    td_writer_char(a->w, ']');
    return true;
}

/* The `ordinal`th of the items that lie `depth` arrays deep. */
static bool write_level(const answer *a, int depth, size_t ordinal) {
    if (depth + 1 == a->t.rank) return write_row(a, ordinal);
    size_t size = (size_t)a->t.shape[depth];
    td_writer_char(a->w, '[');
    for (size_t i = 0; i < size; i++) {
        if (i) td_writer_char(a->w, ',');
        if (!write_level(a, depth + 1, ordinal * size + i)) return false;
    }
    td_writer_char(a->w, ']');
    return true;
}

bool td_postprocess_write(const td_postprocess *p, const td_tensor *given, bool unbatched,
                          td_writer *w, td_error *err) {
    answer a = {.p = p, .t = *given, .w = w, .err = err};
    a.t.rank = rank_of_scores(given->shape, given->rank);
    int skipped = unbatched && a.t.rank > 1 && a.t.shape[0] == 1;
    if (a.t.dtype == TD_BYTES || a.t.rank == 0 || a.t.shape[a.t.rank - 1] == 0 ||
        (p->like_python && a.t.rank - skipped != 1))
        return td_fail(
            err, TD_MODEL_FAILED, "expected a score for each class, but the model gave %s %s",
            td_dtype_about(given->dtype)->name, td_shape_text_of(given->shape, given->rank).text);
    a.classes = (size_t)a.t.shape[a.t.rank - 1];
    a.scores = td_malloc(a.classes * sizeof *a.scores);
    a.best = td_malloc((p->top_k + 1) * sizeof *a.best);
    bool ok = write_level(&a, skipped, 0);
    free(a.scores);
    free(a.best);
    return ok;
}
