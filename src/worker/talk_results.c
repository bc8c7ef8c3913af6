#include "base/clock.h"
#include "tensor/json_write.h"
#include "worker/instances.h"
#include "worker/results.h"
#include "worker/talk.h"
#include "worker/wrapped.h"

#define TEXT_HEADERS TD_STR("Content-Type\0text/plain; charset=utf-8\0")
#define PRESET_HEADERS TD_STR("data_type\0string\0")
/* The last keeps nginx from gathering the events. */
#define EVENT_HEADERS \
    TD_STR("Content-Type\0text/event-stream\0Cache-Control\0no-cache\0X-Accel-Buffering\0no\0")

static void put_frame(const td_talk *t, td_frame_type type, const td_wire_result *result,
                      td_buf *out) {
    size_t mark = td_frame_begin(out, type, t->batch_id);
    uint64_t busy_us = td_now_us() - t->arrived_us;
    td_wire_put_u32(out, result != NULL);
    td_wire_put_u32(out, (uint32_t)TD_MIN(busy_us, UINT32_MAX));
    if (result) td_wire_put_result(out, result);
    td_frame_end(out, mark);
}

void td_talk_put_empty(const td_talk *t, td_frame_type type, td_buf *out) {
    put_frame(t, type, NULL, out);
}

void td_talk_put_refusal(const td_talk *t, const td_complaint *why, td_buf *out) {
    td_buf tags = {0}, message = {0};
    if (*why->param) td_wire_put_pair(&tags, TD_STR("param"), td_str_of(why->param));
    if (why->code) td_wire_put_pair(&tags, TD_STR("code"), td_str_of(why->code));
    td_buf_add_utf8(&message, td_str_of(why->err.message));
    td_wire_result result = {.outcome = td_outcome_of(&why->err),
                             .headers = td_buf_str(&tags),
                             .body = td_buf_str(&message)};
    put_frame(t, TD_FRAME_RESULTS, &result, out);
    td_buf_fini(&tags);
    td_buf_fini(&message);
}

static bool check(const td_talk *t, const td_runtime *runtime, td_plugin_status status,
                  td_error *err) {
    if (t->generation.ending != TD_NO_NUMBERS && !t->embedding.no_numbers)
        return !status || td_runtime_explain(runtime, status, err);
    return td_fail(
        err, TD_MODEL_FAILED,
        "the model's outputs are not numbers; its file may be damaged, or its arithmetic "
        "may overflow at this precision");
}

/* Each piece of a stream is a whole answer, with the text that is new. */
static td_str write_wrapped(td_talk *t, const td_runtime *runtime, td_writer *w, td_buf *headers) {
    const td_worker_config *config = runtime->host.config;
    uint32_t size = runtime->host.language.embedding_size;
    td_buf *ready = &t->generation.text.ready;
    td_plugin_bytes text = {td_buf_str(ready).ptr, ready->len};
    td_tensor vector = {.dtype = TD_FP32, .rank = 1, .shape = {size}, .data = t->embedding.vectors};
    td_tensor output = size ? vector : td_wrapped_answer(&text);
    td_oip_response response = {td_str_of(config->model_name), td_str_of(config->model_version),
                                &t->oip, size ? &td_wrapped_floats : &td_wrapped_bytes, &output};
    td_oip_write_json(w, &response);
    if (t->oip.any_binary) {
        td_put_binary_headers(headers, td_writer_bytes(w));
        td_oip_write_binary(w, &response);
    } else {
        td_writer_char(w, '\n');
    }
    ready->len = 0;
    return t->oip.any_binary ? td_buf_str(headers) : TD_JSON_HEADERS;
}

static void write_predictions(const td_talk *t, uint32_t size, td_writer *w) {
    td_writer_text(w, TD_PREDICTIONS_START);
    if (!size) td_json_write_string(w, td_buf_str(&t->generation.text.ready));
    for (size_t i = 0; i < t->embedding.count; i++) {
        if (i) td_writer_char(w, ',');
        td_answer_write_vector(w, t->embedding.vectors + i * size, size);
    }
    td_writer_text(w, "]}");
}

/* Returns the headers. */
static td_str write_body(td_talk *t, const td_runtime *runtime, td_preset preset, td_writer *w) {
    td_generation *g = &t->generation;
    uint32_t size = runtime->host.language.embedding_size;
    if (t->instances) {
        write_predictions(t, size, w);
    } else if (size && t->plain) {
        td_answer_write_vector(w, t->embedding.vectors, size);
    } else if (size) {
        td_answer_write_embeddings(w, &t->answer, &t->embedding, size);
    } else if (t->plain) {
        td_writer_add(w, g->text.ready.ptr, g->text.ready.len);
        return preset ? PRESET_HEADERS : TEXT_HEADERS;
    } else if (t->ask.stream) {
        bool first = !t->has_streamed;
        td_answer_write_events(w, &t->answer, g, first);
        t->has_streamed = true;
        g->text.ready.len = 0;
        return first ? EVENT_HEADERS : TD_STR("");
    } else {
        td_answer_write_whole(w, &t->answer, g);
    }
    return TD_JSON_HEADERS;
}

bool td_talk_put_news(td_talk *t, const td_runtime *runtime, td_preset preset,
                      td_plugin_status status, td_buf *out) {
    const td_generation *g = &t->generation;
    bool ended = t->ask.kind == TD_ASK_EMBEDDINGS || g->ending;
    if (!ended && !(t->ask.stream && g->text.ready.len)) return true;
    td_complaint why;
    why.param[0] = '\0';
    why.code = NULL;
    td_buf body = {0}, headers = {0};
    td_writer w = td_writer_on(&body, runtime->host.config->max_response_bytes);
    td_wire_result result = {.outcome = ended ? TD_OUTCOME_OK : TD_OUTCOME_CHUNK, .status = 200};
    bool ok = check(t, runtime, status, &why.err);
    if (ok)
        result.headers = t->wrapped ? write_wrapped(t, runtime, &w, &headers)
                                    : write_body(t, runtime, preset, &w);
    ok = ok && td_answer_fits(&w, &why.err);
    result.body = td_buf_str(&body);
    if (ok)
        put_frame(t, ended ? TD_FRAME_RESULTS : TD_FRAME_PARTIAL, &result, out);
    else
        td_talk_put_refusal(t, &why, out);
    td_buf_fini(&body);
    td_buf_fini(&headers);
    return ok && !ended;
}
