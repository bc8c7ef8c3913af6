#include "worker/talks.h"

#include <math.h>

#include "base/clock.h"
#include "base/json.h"

/* Well within the shortest response time-out, which an answer that is not streamed would meet. */
#define REPORT_US (250 * TD_MS)

static bool embeds(const td_talks *t) {
    return t->language.api.embedding_size;
}

/* The first step reads the weights from disk, and sets up the library's threads and buffers. */
static bool warm_up(td_talks *t, const td_warmup *warmup, td_error *err) {
    const td_plugin_language *api = &t->language.api;
    for (int64_t run = 0; run < warmup->runs; run++) {
        td_plugin_span span = {sizeof span, .tokens = (int32_t[2]){0}, .end = 2, .wants_output = 1};
        td_runtime_prepare_call(t->runtime);
        td_plugin_status status = api->step(t->language.model, &(td_plugin_span *){&span}, 1);
        if (status) {
            td_runtime_explain(t->runtime, status, err);
            return td_error_prefix(err, "the warm-up failed: ");
        }
        if (api->keep) api->keep(t->language.model, 0, 0);
    }
    t->uplink->metrics.len = 0;
    return true;
}

bool td_talks_init(td_talks *t, td_runtime *runtime, td_uplink *uplink, const td_pipeline *pipeline,
                   const td_warmup *warmup, td_error *err) {
    if (pipeline->pre || pipeline->post || warmup->request ||
        (pipeline->preset && pipeline->preset < TD_PRESET_BABY_LLAMA))
        return td_fail(err, TD_INVALID_MODEL,
                       "a language model takes no handler for tensors, and no preprocess, "
                       "postprocess or warmup.request in its YAML; remove that");
    *t = (td_talks){
        .runtime = runtime,
        .uplink = uplink,
        .preset = pipeline->preset,
        .language = {runtime->host.language, runtime->model, runtime->host.config->language.slots}};
    td_list_init(&t->talks);
    if (embeds(t))
        td_embedder_init(&t->embedder, &t->language);
    else
        td_stepper_init(&t->stepper, &t->language);
    return warm_up(t, warmup, err);
}

static void drop(td_talks *t, td_talk *talk) {
    td_stepper_remove(&t->stepper, &talk->generation);
    td_list_remove(&talk->link);
    td_talk_fini(talk);
    free(talk);
    t->talk_count--;
    t->report_due = true;
}

void td_talks_fini(td_talks *t) {
    if (!t->runtime) return;
    TD_EACH(td_talk, talk, &t->talks, link) drop(t, talk);
    if (embeds(t))
        td_embedder_fini(&t->embedder);
    else
        td_stepper_fini(&t->stepper);
}

/* As a request of the Open Inference Protocol wraps it. */
static json_t *describe_tensor(const char *name, const char *datatype, uint32_t size) {
    return json_pack("{ss ss s[I]}", "name", name, "datatype", datatype, "shape", (json_int_t)size);
}

void td_talks_describe(td_writer *w, const td_runtime *runtime) {
    const td_plugin_language *l = &runtime->host.language;
    json_t *language = json_pack("{si si}", "slots", (int)runtime->host.config->language.slots,
                                 "contextSize", (int)l->context_tokens);
    if (l->keep) json_object_set_new(language, "cacheSize", json_integer(l->cache_tokens));
    if (l->embedding_size)
        json_object_set_new(language, "embeddingSize", json_integer(l->embedding_size));
    json_t *doc =
        json_pack("{ss sb so s[o] s[o]}", "platform", runtime->plugin->platform, "openai", true,
                  "language", language, "inputs", describe_tensor("text", "BYTES", 1), "outputs",
                  l->embedding_size ? describe_tensor("output", "FP32", l->embedding_size)
                                    : describe_tensor("output", "BYTES", 1));
    td_json_write(w->buf, doc, JSON_COMPACT);
    json_decref(doc);
}

/* False if the frame is malformed. */
static bool admit(td_talks *t, const td_frame *frame) {
    td_str payload = frame->payload;
    td_wire_request request;
    td_arena arena = {0};
    uint32_t count = 0;
    const td_input *parts = td_wire_take_u32(&payload, &count) && count == 1
                                ? td_uplink_take_request(t->uplink, &payload, &request, &arena)
                                : NULL;
    if (parts) {
        td_talk *talk = td_calloc(1, sizeof *talk);
        talk->batch_id = frame->batch_id;
        talk->arrived_us = td_now_us();
        if (t->talk_count++ == 0) t->reported_us = talk->arrived_us;
        td_list_append(&t->talks, &talk->link);
        td_complaint why;
        if (!td_talk_open(talk, t->runtime, t->preset, &request, parts, &why)) {
            td_talk_put_refusal(talk, &why, &t->uplink->out);
            drop(t, talk);
        } else if (embeds(t)) {
            td_embedder_add(&t->embedder, &talk->embedding);
        } else {
            td_stepper_add(&t->stepper, &talk->generation);
        }
    }
    td_arena_fini(&arena);
    return parts;
}

static bool take(td_talks *t, const td_frame *frame) {
    if (frame->type == TD_FRAME_BATCH)
        return !td_uplink_enter(t->uplink, frame->batch_id) || admit(t, frame);
    if (frame->type != TD_FRAME_CANCEL) return false;
    TD_EACH(td_talk, talk, &t->talks, link) {
        if (talk->batch_id != frame->batch_id) continue;
        td_talk_put_empty(talk, TD_FRAME_RESULTS, &t->uplink->out);
        drop(t, talk);
    }
    return true;
}

static void tell(td_talks *t, td_talk *talk, td_plugin_status status) {
    if (!td_talk_put_news(talk, t->runtime, t->preset, status, &t->uplink->out)) drop(t, talk);
}

static void step(td_talks *t) {
    td_runtime_prepare_call(t->runtime);
    if (embeds(t)) {
        t->stepper.counts.read += td_embedder_step(&t->embedder);
        TD_EACH(td_talk, talk, &t->talks, link) {
            if (td_embedding_has_ended(&talk->embedding)) tell(t, talk, talk->embedding.status);
        }
        return;
    }
    td_stepper_step(&t->stepper);
    td_buf *out = &t->uplink->out;
    for (uint32_t i = 0; i < t->stepper.advanced_count; i++) {
        td_talk *talk = TD_CONTAINER(t->stepper.advanced[i], td_talk, generation);
        if (td_generation_written(&talk->generation) == 1 &&
            talk->generation.ending < TD_NO_NUMBERS) {
            td_frame_end(out, td_frame_begin(out, TD_FRAME_FIRST_TOKEN, talk->batch_id));
            t->report_due = true;
        }
        tell(t, talk, t->stepper.status);
    }
}

/* The counts go before the results, so that a client that has its answer finds them in /metrics. */
static void report(td_talks *t) {
    uint64_t now_us = td_now_us();
    if (now_us - t->reported_us < REPORT_US && !t->report_due) return;
    const td_step_counts *counts = &t->stepper.counts;
    double elapsed_s = (double)(now_us - t->reported_us + 1) / 1e6;
    double fading = t->talk_count ? exp(-elapsed_s) : 0;
    t->recent_tokens = t->recent_tokens * fading + (t->talk_count ? counts->written : 0);
    t->recent_s = t->recent_s * fading + elapsed_s;
    const td_cache *cache = &t->stepper.cache;
    td_wire_tokens tokens = {
        .read = counts->read,
        .reused = counts->reused,
        .written = counts->written,
        .preempted = counts->preempted,
        .busy_slots = embeds(t) ? t->talk_count : cache->busy_slots,
        .busy_cache_tokens = t->language.api.keep ? cache->pinned : 0,
        .cache_tokens = t->language.api.keep ? cache->used : 0,
        .written_per_ks = (uint32_t)TD_MIN(1e3 * t->recent_tokens / t->recent_s, UINT32_MAX),
    };
    td_buf *first = &t->uplink->metrics;
    size_t mark = td_frame_begin(first, TD_FRAME_TOKENS, 0);
    td_buf_add(first, &tokens, sizeof tokens);
    td_frame_end(first, mark);
    TD_EACH(td_talk, talk, &t->talks, link) {
        td_talk_put_empty(talk, TD_FRAME_PARTIAL, &t->uplink->out);
    }
    t->stepper.counts = (td_step_counts){0};
    t->reported_us = now_us;
    t->report_due = false;
}

static void flush(td_talks *t) {
    report(t);
    td_uplink_flush(t->uplink);
}

bool td_talks_serve(td_talks *t) {
    td_frame frame;
    while (!t->uplink->ended) {
        bool idle = !t->talk_count;
        if (idle ? td_uplink_receive(t->uplink, &frame) : td_uplink_poll(t->uplink, &frame)) {
            if (!take(t, &frame)) return false;
            /* A flood of requests that are refused must not starve those that run. */
            if (++t->frames_taken < 2 * t->language.slots && t->talk_count) continue;
        }
        t->frames_taken = 0;
        if (t->uplink->out.len) flush(t);
        if (!t->talk_count || t->uplink->ended) continue;
        step(t);
        flush(t);
    }
    return true;
}
