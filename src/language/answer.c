#include "language/answer.h"

#include <nettle/base64.h>

#include "tensor/json_write.h"

static void write_count(td_writer *w, const char *before, uint64_t count) {
    td_writer_text(w, before);
    td_json_write_count(w, count);
}

/* As far as the bracket that opens `choices`. */
static void write_start(td_writer *w, const td_answer *a) {
    bool chat = a->ask->kind == TD_ASK_CHAT;
    td_writer_text(w, chat ? "{\"id\":\"chatcmpl-" : "{\"id\":\"cmpl-");
    td_writer_add(w, a->id.ptr, a->id.len);
    td_writer_text(w, chat ? "\",\"object\":\"chat.completion" : "\",\"object\":\"text_completion");
    write_count(w,
                chat && a->ask->stream ? ".chunk\",\"created\":" : "\",\"created\":", a->created_s);
    td_writer_text(w, ",\"model\":");
    td_json_write_string(w, a->model);
    td_writer_text(w, ",\"choices\":[");
}

static void write_choice(td_writer *w, const td_answer *a, const td_generation *g, bool first) {
    static const char *const reasons[] = {
        [TD_GOING_ON] = "null", [TD_STOPPED] = "\"stop\"", [TD_OUT_OF_TOKENS] = "\"length\""};
    bool chat = a->ask->kind == TD_ASK_CHAT;
    td_writer_text(w, "{\"index\":0,");
    if (chat) td_writer_text(w, a->ask->stream ? "\"delta\":{" : "\"message\":{");
    if (chat && first) td_writer_text(w, "\"role\":\"assistant\",");
    td_writer_text(w, chat ? "\"content\":" : "\"text\":");
    td_json_write_string(w, td_buf_str(&g->text.ready));
    if (chat) td_writer_char(w, '}');
    td_writer_text(w, ",\"logprobs\":null,\"finish_reason\":");
    td_writer_text(w, reasons[g->ending]);
    td_writer_char(w, '}');
}

/* From the bracket that closes `choices`. */
static void write_usage(td_writer *w, const td_generation *g) {
    write_count(w, "],\"usage\":{\"prompt_tokens\":", g->prompt_count);
    write_count(w, ",\"completion_tokens\":", td_generation_written(g));
    write_count(w, ",\"total_tokens\":", g->tokens.count);
    write_count(w, ",\"prompt_tokens_details\":{\"cached_tokens\":", g->reused_count);
    td_writer_text(w, "}}}");
}

void td_answer_write_whole(td_writer *w, const td_answer *a, const td_generation *g) {
    write_start(w, a);
    write_choice(w, a, g, true);
    write_usage(w, g);
}

void td_answer_write_events(td_writer *w, const td_answer *a, const td_generation *g, bool first) {
    td_writer_text(w, "data: ");
    write_start(w, a);
    write_choice(w, a, g, first);
    td_writer_text(w, "]}\n\n");
    if (!g->ending) return;
    if (a->ask->include_usage) {
        td_writer_text(w, "data: ");
        write_start(w, a);
        write_usage(w, g);
        td_writer_text(w, "\n\n");
    }
    td_writer_text(w, "data: [DONE]\n\n");
}

void td_answer_write_vector(td_writer *w, const float *vector, uint32_t size) {
    td_json_write_flat(w,
                       &(td_tensor){.dtype = TD_FP32, .rank = 1, .shape = {size}, .data = vector});
}

static void write_base64(td_writer *w, const float *vector, uint32_t size) {
    size_t bytes = size * sizeof *vector, len = BASE64_ENCODE_RAW_LENGTH(bytes);
    char *to = td_writer_reserve(w, len + 2);
    to[0] = to[len + 1] = '"';
    base64_encode_raw(to + 1, bytes, (const uint8_t *)vector);
    td_writer_commit(w, to + len + 2);
}

void td_answer_write_embeddings(td_writer *w, const td_answer *a, const td_embedding *job,
                                uint32_t size) {
    uint64_t tokens = 0;
    td_writer_text(w, "{\"object\":\"list\",\"data\":[");
    for (uint32_t i = 0; i < job->count; i++) {
        if (i) td_writer_char(w, ',');
        write_count(w, "{\"object\":\"embedding\",\"index\":", i);
        td_writer_text(w, ",\"embedding\":");
        (a->ask->base64 ? write_base64 : td_answer_write_vector)(w, job->vectors + (size_t)i * size,
                                                                 size);
        td_writer_char(w, '}');
        tokens += job->inputs[i].count;
    }
    td_writer_text(w, "],\"model\":");
    td_json_write_string(w, a->model);
    write_count(w, ",\"usage\":{\"prompt_tokens\":", tokens);
    write_count(w, ",\"total_tokens\":", tokens);
    td_writer_text(w, "}}");
}
