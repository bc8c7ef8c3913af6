#include "language/sampler.h"

#include <math.h>
#include <stdbool.h>

/* A token that is e^20 times less likely than the best is not worth its exponential. */
#define NEGLIGIBLE (-20.0F)

void td_sampler_init(td_sampler *s, uint32_t vocabulary_size) {
    *s = (td_sampler){.vocabulary_size = vocabulary_size,
                      .logits = td_calloc(vocabulary_size, sizeof(float)),
                      .marks = td_calloc(vocabulary_size, 1),
                      .candidates = td_calloc(vocabulary_size, sizeof(td_scored))};
}

void td_sampler_fini(td_sampler *s) {
    free(s->logits);
    free(s->marks);
    free(s->candidates);
}

static const float *adjust(td_sampler *s, const td_sampling *how, const float *logits,
                           const td_tokens *history, uint32_t prompt_count) {
    enum { REPEATED = 1, PRESENT = 2 };
    if (!how->bias_count && how->repetition_penalty == 1 && how->presence_penalty == 0 &&
        how->frequency_penalty == 0)
        return logits;
    float *adjusted = memcpy(s->logits, logits, s->vocabulary_size * sizeof *logits);
    for (size_t i = 0; i < how->bias_count; i++)
        adjusted[how->biases[i].token] += how->biases[i].value;
    float repetition = (float)how->repetition_penalty;
    for (uint32_t i = 0; i < history->count; i++) {
        int32_t token = history->ids[i];
        float *logit = &adjusted[token];
        if (!s->marks[token]) *logit = *logit > 0 ? *logit / repetition : *logit * repetition;
        s->marks[token] |= REPEATED;
        if (i < prompt_count) continue;
        *logit -= (float)how->frequency_penalty;
        if (!(s->marks[token] & PRESENT)) *logit -= (float)how->presence_penalty;
        s->marks[token] |= PRESENT;
    }
    for (uint32_t i = 0; i < history->count; i++) s->marks[history->ids[i]] = 0;
    return adjusted;
}

/* The first of the largest, or -1. Lanes of a fixed width let the compiler use vectors. */
static int32_t best_of(const float *logits, uint32_t count) {
    enum { LANES = 16, BLOCK = 512 };
    float best = -INFINITY;
    uint32_t from = count - count % BLOCK;
    for (uint32_t i = from; i < count; i++) best = logits[i] > best ? logits[i] : best;
    for (uint32_t end = from; end; end -= BLOCK) {
        float lanes[LANES];
        for (int l = 0; l < LANES; l++) lanes[l] = -INFINITY;
        for (const float *at = logits + end - BLOCK; at < logits + end; at += LANES)
            for (int l = 0; l < LANES; l++) lanes[l] = at[l] > lanes[l] ? at[l] : lanes[l];
        for (int l = 0; l < LANES; l++) {
            if (lanes[l] < best) continue;
            best = lanes[l];
            from = end - BLOCK;
        }
    }
    if (best == -INFINITY) return -1;
    while (logits[from] != best) from++;
    return (int32_t)from;
}

static void sift_down(td_scored *heap, size_t count, size_t at) {
    td_scored sinking = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].value > heap[child].value;
        if (heap[child].value <= sinking.value) break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

/* Moves the heaviest to the array's end, the very heaviest last, until `most` or `weight` is
 * reached. Returns how many. A whole sort would cost more than a small model's step. */
static size_t take_heaviest(td_scored *all, size_t count, size_t most, double weight) {
    for (size_t at = count / 2; at-- > 0;) sift_down(all, count, at);
    size_t left = count;
    double sum = 0;
    do {
        td_scored top = all[0];
        all[0] = all[--left];
        sift_down(all, left, 0);
        all[left] = top;
        sum += top.value;
    } while (left && count - left < most && sum < weight);
    return count - left;
}

static double weight_of(const td_scored *all, size_t count, double least) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += all[i].value >= least ? all[i].value : 0;
    return sum;
}

/* SplitMix64, scaled to [0, 1). */
static double next_random(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ z >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ z >> 27) * UINT64_C(0x94D049BB133111EB);
    return (double)((z ^ z >> 31) >> 11) * 0x1p-53;
}

int32_t td_sampler_choose(td_sampler *s, td_sampling *how, const float *logits,
                          const td_tokens *history, uint32_t prompt_count) {
    logits = adjust(s, how, logits, history, prompt_count);
    int32_t best = best_of(logits, s->vocabulary_size);
    if (best < 0 || how->temperature < 1e-6 || isinf(logits[best])) return best;

    /* The best weighs 1. */
    td_scored *all = s->candidates;
    size_t count = 0;
    float sharpness = (float)(1 / how->temperature);
    for (uint32_t i = 0; i < s->vocabulary_size; i++) {
        float exponent = (logits[i] - logits[best]) * sharpness;
        if (exponent > NEGLIGIBLE) all[count++] = (td_scored){(int32_t)i, expf(exponent)};
    }
    if (how->top_k > 0 && (size_t)how->top_k < count) {
        size_t kept = take_heaviest(all, count, (size_t)how->top_k, INFINITY);
        all += count - kept;
        count = kept;
    }
    if (how->top_p < 1) {
        size_t kept = take_heaviest(all, count, count, how->top_p * weight_of(all, count, 0));
        all += count - kept;
        count = kept;
    }
    double left = next_random(&how->random) * weight_of(all, count, how->min_p);
    for (size_t i = 0; i < count; i++) {
        if (all[i].value >= how->min_p) left -= all[i].value;
        if (left < 0) return all[i].token;
    }
    return best;
}
