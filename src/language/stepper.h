/* Continuous batching. It touches no socket and reads no clock.
 *
 * Each step gives every sequence that is writing one token, and reads one chunk of the prompts that
 * wait, oldest first. Nobody knows how long an answer will be, so a sequence starts as soon as its
 * prompt fits. If the cache then fills, the youngest waits again and later reads anew what it lost.
 * The oldest can always go on, since the cache holds at least one whole context. */
#pragma once

#include "base/list.h"
#include "language/cache.h"
#include "language/sampler.h"
#include "language/spans.h"
#include "language/text.h"

typedef enum {
    TD_GOING_ON,
    TD_STOPPED,       /* by the model, or at a stop string */
    TD_OUT_OF_TOKENS, /* its own limit, or the context's */
    TD_NO_NUMBERS,    /* the model's logits were all NaN */
    TD_STEP_FAILED,   /* with the stepper's `status` */
} td_ending;

/* The caller sets the first five, and owns it all. */
typedef struct {
    td_tokens tokens;     /* the prompt, and then what is written */
    uint32_t max_written; /* at least 1; all but the last must fit in the context */
    bool ignores_end;
    td_sampling sampling;
    td_text_stream text;

    td_ending ending;
    uint32_t prompt_count, reused_count;
    td_link link;
    uint32_t slot;
    bool has_slot, has_started;
    bool suspect; /* it was in a step that failed, and runs alone until it gets a token */
} td_generation;

typedef struct {
    uint32_t read, reused, written, preempted;
} td_step_counts;

typedef struct {
    const td_language *language;
    td_cache cache;
    td_sampler sampler;
    td_link waiting, running; /* each by age, and all that run are older than all that wait */
    td_step_counts counts;    /* the caller may zero them */
    td_plugin_status status;  /* of the last step */
    /* Those that the last step gave a token, or ended. The stepper has let go of the latter. */
    td_generation **advanced;
    uint32_t advanced_count;
    td_generation **members;
    td_step_spans spans;
    uint32_t member_count;
} td_stepper;

/* It must not move afterwards. */
void td_stepper_init(td_stepper *s, const td_language *language);
void td_stepper_fini(td_stepper *s);
void td_stepper_add(td_stepper *s, td_generation *g);
/* Does nothing to one that has ended. */
void td_stepper_remove(td_stepper *s, td_generation *g);
void td_stepper_step(td_stepper *s);

/* Once it has been added. */
static inline uint32_t td_generation_written(const td_generation *g) {
    return g->tokens.count - g->prompt_count;
}

void td_generation_fini(td_generation *g);
