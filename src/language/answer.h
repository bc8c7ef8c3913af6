/* The OpenAI API's answers. */
#pragma once

#include "language/ask.h"
#include "language/embedder.h"
#include "language/stepper.h"
#include "tensor/writer.h"

typedef struct {
    const td_ask *ask;
    td_str id, model;
    uint64_t created_s;
} td_answer;

/* For a generation that has ended, with all its text ready. */
void td_answer_write_whole(td_writer *w, const td_answer *a, const td_generation *g);
/* The events for the text that is ready, and the last ones if it has ended. */
void td_answer_write_events(td_writer *w, const td_answer *a, const td_generation *g, bool first);
void td_answer_write_embeddings(td_writer *w, const td_answer *a, const td_embedding *job,
                                uint32_t size);
void td_answer_write_vector(td_writer *w, const float *vector, uint32_t size);
