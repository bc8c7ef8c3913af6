#include "worker/scores.h"

#include <math.h>

void td_scores_load(const td_tensor *t, size_t first, size_t count, double *scores) {
    size_t bytes = td_dtype_about(t->dtype)->bytes;
    const char *element = (const char *)t->data + first * bytes;
    for (size_t i = 0; i < count; i++, element += bytes)
        scores[i] = td_number_real(td_dtype_load(t->dtype, element));
}

void td_scores_softmax(double *scores, size_t count) {
    double highest = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++) highest = fmax(highest, scores[i]);
    for (size_t i = 0; i < count; i++) {
        scores[i] = exp(scores[i] - highest);
        sum += scores[i];
    }
    for (size_t i = 0; i < count; i++) scores[i] /= sum;
}

static bool beats(double a, double b) {
    return a > b || (isnan(a) && !isnan(b));
}

void td_scores_top(const double *scores, size_t count, size_t k, size_t *places) {
    for (size_t i = 0; i < count; i++) {
        if (i >= k && !beats(scores[i], scores[places[k - 1]])) continue;
        size_t at = TD_MIN(i, k - 1);
        for (; at > 0 && beats(scores[i], scores[places[at - 1]]); at--)
            places[at] = places[at - 1];
        places[at] = i;
    }
}
