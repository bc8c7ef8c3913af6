#include "language/embedder.h"

#include <math.h>

void td_embedder_init(td_embedder *e, const td_language *language) {
    uint32_t slots = language->slots;
    *e = (td_embedder){.language = language, .owners = td_calloc(slots, sizeof(td_embedding *))};
    td_step_spans_init(&e->spans, slots);
    td_list_init(&e->queue);
}

void td_embedder_fini(td_embedder *e) {
    free(e->owners);
    td_step_spans_fini(&e->spans);
}

void td_embedder_add(td_embedder *e, td_embedding *job) {
    job->vectors = td_calloc((size_t)job->count * e->language->api.embedding_size, sizeof(float));
    td_list_append(&e->queue, &job->link);
}

void td_embedding_fini(td_embedding *job) {
    td_list_remove(&job->link);
    for (uint32_t i = 0; i < job->count; i++) td_tokens_fini(&job->inputs[i]);
    free(job->inputs);
    free(job->vectors);
}

/* False if the vector holds what is no number. */
static bool normalise(const float *from, float *to, uint32_t size) {
    double squares = 0;
    for (uint32_t i = 0; i < size; i++) squares += (double)from[i] * from[i];
    double scale = squares > 0 ? 1 / sqrt(squares) : 0;
    for (uint32_t i = 0; i < size; i++) to[i] = (float)(from[i] * scale);
    return isfinite(squares);
}

static uint32_t plan(td_embedder *e, uint32_t *tokens) {
    uint32_t count = 0;
    TD_EACH(td_embedding, job, &e->queue, link) {
        if (count && (job->suspect || e->owners[0]->suspect)) break;
        for (uint32_t i = job->done; i < job->count; i++) {
            const td_tokens *input = &job->inputs[i];
            if (count == e->language->slots ||
                (count && *tokens + input->count > e->language->api.prompt_chunk))
                return count;
            e->spans.items[count] = (td_plugin_span){.size = sizeof(td_plugin_span),
                                                     .slot = count,
                                                     .tokens = input->ids,
                                                     .end = input->count,
                                                     .wants_output = true};
            e->owners[count++] = job;
            *tokens += input->count;
        }
    }
    return count;
}

uint32_t td_embedder_step(td_embedder *e) {
    const td_language *l = e->language;
    uint32_t tokens = 0, count = plan(e, &tokens), size = l->api.embedding_size;
    if (!count) return 0;
    td_plugin_status status = l->api.step(l->model, e->spans.pointers, count);
    for (uint32_t i = 0; i < count; i++) {
        td_embedding *job = e->owners[i];
        const float *output = e->spans.items[i].output;
        if (status && e->owners[0] != e->owners[count - 1]) {
            job->suspect = true;
        } else if (status) {
            job->status = status;
        } else if (!output || !normalise(output, job->vectors + (size_t)job->done++ * size, size)) {
            job->status = TD_PLUGIN_FAILED;
            job->no_numbers = output;
        }
        td_list_remove(&job->link);
        if (!td_embedding_has_ended(job)) td_list_append(&e->queue, &job->link);
    }
    return status ? 0 : tokens;
}
