/* Embeds texts, several in a step. Requests take turns, so that a large one holds up no other. */
#pragma once

#include <stdbool.h>

#include "base/list.h"
#include "language/spans.h"

/* The caller sets the first two, and owns it all. */
typedef struct {
    td_tokens *inputs;
    uint32_t count;
    uint32_t done;
    float *vectors; /* a row for each input, of length 1 */
    td_plugin_status status;
    bool no_numbers; /* it failed because a vector held NaN or an infinity */
    bool suspect;    /* it was in a step that failed, and runs alone from then on */
    td_link link;
} td_embedding;

typedef struct {
    const td_language *language;
    td_link queue;
    td_embedding **owners; /* of each span */
    td_step_spans spans;
} td_embedder;

/* It must not move afterwards. */
void td_embedder_init(td_embedder *e, const td_language *language);
void td_embedder_fini(td_embedder *e);
void td_embedder_add(td_embedder *e, td_embedding *job);
/* Returns the number of tokens that it read. */
uint32_t td_embedder_step(td_embedder *e);

static inline bool td_embedding_has_ended(const td_embedding *job) {
    return job->status || job->done == job->count;
}

/* Also takes it out of the queue. */
void td_embedding_fini(td_embedding *job);
