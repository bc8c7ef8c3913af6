/* Arithmetic on one row of a classifier's scores. */
#pragma once

#include "tensor/tensor.h"

/* Elements `first` to before `first + count` of a tensor of numbers. */
void td_scores_load(const td_tensor *t, size_t first, size_t count, double *scores);
void td_scores_softmax(double *scores, size_t count);
/* The places of the `k` highest, highest first; `k` is 1 to `count`. Of equals the earlier wins,
 * and NaN is above all, as in torch. */
void td_scores_top(const double *scores, size_t count, size_t k, size_t *places);
