/* Chooses the next token from the model's logits. The steps have the order of transformers': bias,
 * penalties, temperature, top-k, top-p, min-p. */
#pragma once

#include "language/tokens.h"

typedef struct {
    int32_t token;
    float value;
} td_scored;

typedef struct {
    double temperature; /* 0 takes the best */
    double top_p, min_p;
    int64_t top_k;                              /* below 1 for all */
    double presence_penalty, frequency_penalty; /* for what was written, as at OpenAI */
    double repetition_penalty;                  /* for the prompt too; 1 for none */
    const td_scored *biases;
    size_t bias_count;
    uint64_t random; /* the seed, and then the generator's state */
} td_sampling;

/* Working memory, which all sequences share. */
typedef struct {
    uint32_t vocabulary_size;
    float *logits;
    uint8_t *marks; /* all zeros between calls */
    td_scored *candidates;
} td_sampler;

void td_sampler_init(td_sampler *s, uint32_t vocabulary_size);
void td_sampler_fini(td_sampler *s);
/* `history` starts with `prompt_count` tokens of prompt. Returns -1 if no logit is a number. */
int32_t td_sampler_choose(td_sampler *s, td_sampling *how, const float *logits,
                          const td_tokens *history, uint32_t prompt_count);
