/* A language model whose tokens are bytes, and which says its prompt again. It keeps a cache as a
 * real one does, and aborts if the worker's idea of that is wrong.
 *
 * A prompt's first byte may ask for more: '?' for random letters, '~' for dots with no end and at
 * 2 ms a step, '!' for a step that fails, '#' for a crash and '%' for NaN after three tokens.
 * With "embeds" in its YAML it counts the letters a and b instead. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <torchd/plugin.h>
#include <unistd.h>

enum { END = 256, TURN = 257, VOCABULARY = 258, CONTEXT = 2048, SLOTS = 16 };

static td_plugin_host *host;
static td_plugin_language language;
static int32_t cache[SLOTS][CONTEXT];
static uint32_t cached[SLOTS];

static td_plugin_status tokenize(void *model, td_plugin_bytes text, const int32_t **tokens,
                                 size_t *count) {
    (void)model;
    int32_t *ids = host->allocate(host, (text.len + 1) * sizeof *ids);
    for (size_t i = 0; i < text.len; i++) ids[i] = (unsigned char)text.ptr[i];
    ids[text.len] = TURN;
    *tokens = ids;
    *count = text.len + 1;
    return TD_PLUGIN_OK;
}

static td_plugin_status tokenize_chat(void *model, const td_plugin_message *const *messages,
                                      size_t message_count, const int32_t **tokens, size_t *count) {
    size_t len = 0;
    for (size_t i = 0; i < message_count; i++) len += messages[i]->content.len + 2;
    char *text = host->allocate(host, len), *at = text;
    for (size_t i = 0; i < message_count; i++) {
        *at++ = messages[i]->role[0];
        *at++ = ':';
        memcpy(at, messages[i]->content.ptr, messages[i]->content.len);
        at += messages[i]->content.len;
    }
    return tokenize(model, (td_plugin_bytes){text, len}, tokens, count);
}

static td_plugin_bytes piece(void *model, int32_t token) {
    static char byte;
    (void)model;
    byte = (char)token;
    return (td_plugin_bytes){&byte, token < END};
}

static int ends_text(void *model, int32_t token) {
    (void)model;
    return token == END;
}

static const float *predict(const int32_t *tokens, uint32_t count) {
    float *logits = host->allocate(host, VOCABULARY * sizeof *logits);
    uint32_t turn = 0;
    while (turn + 1 < count && tokens[turn] != TURN) turn++;
    uint32_t written = count - turn - 1;
    if (tokens[0] == '#' && written == 3) abort();
    for (int i = 0; i < VOCABULARY; i++) logits[i] = tokens[0] == '%' && written == 3 ? NAN : -50;
    if (tokens[0] == '?') {
        for (int i = 0; i < 26; i++) logits['a' + i] = 3 - (float)i / 10;
    } else {
        logits[tokens[0] == '~' ? '.' : written < turn ? tokens[written] : END] += 60;
    }
    return logits;
}

static const float *embed(const int32_t *tokens, uint32_t count) {
    float *vector = memset(host->allocate(host, 2 * sizeof *vector), 0, 2 * sizeof *vector);
    for (uint32_t i = 0; i < count; i++)
        if (tokens[i] == 'a' || tokens[i] == 'b') vector[tokens[i] - 'a']++;
    if (tokens[0] == '%') vector[0] = NAN;
    return vector;
}

static td_plugin_status step(void *model, td_plugin_span *const *spans, uint32_t count) {
    (void)model;
    uint32_t tokens = 0;
    int slow = 0;
    for (uint32_t i = 0; i < count; i++) {
        td_plugin_span *span = spans[i];
        if (span->tokens[0] == '!') return host->fail(host, TD_PLUGIN_FAILED, "a bang");
        if (language.embedding_size) {
            span->output = embed(span->tokens, span->end);
            continue;
        }
        if (cached[span->slot] != span->start ||
            memcmp(cache[span->slot], span->tokens, span->start * sizeof(int32_t)) != 0)
            abort();
        memcpy(cache[span->slot], span->tokens, span->end * sizeof(int32_t));
        cached[span->slot] = span->end;
        if (span->wants_output) span->output = predict(cache[span->slot], span->end);
        tokens += span->end - span->start;
        slow |= span->tokens[0] == '~';
    }
    if (tokens > language.prompt_chunk + count) abort();
    if (slow) usleep(2000);
    return TD_PLUGIN_OK;
}

static uint32_t keep(void *model, uint32_t slot, uint32_t count) {
    (void)model;
    return cached[slot] = count;
}

static void share(void *model, uint32_t from, uint32_t to, uint32_t count) {
    memcpy(cache[to], cache[from], keep(model, to, count) * sizeof(int32_t));
}

static td_plugin_status load(td_plugin_host *given, const td_plugin_load_args *args, void **model) {
    const td_plugin_language_options *options = args->language;
    uint32_t context = options->context_tokens ? options->context_tokens : CONTEXT;
    *model = host = given;
    language = (td_plugin_language){
        .size = sizeof language,
        .vocabulary_size = VOCABULARY,
        .embedding_size = strstr(args->config_json, "embeds") ? 2 : 0,
        .context_tokens = context,
        .cache_tokens = options->cache_tokens ? options->cache_tokens : options->slots * context,
        .prompt_chunk = options->prompt_chunk,
        .tokenize = tokenize,
        .tokenize_chat = tokenize_chat,
        .piece = piece,
        .ends_text = ends_text,
        .step = step,
        .keep = keep,
        .share = share};
    host->declare_language(host, &language);
    return TD_PLUGIN_OK;
}

const td_plugin torchd_plugin = {.size = sizeof(td_plugin),
                                 .abi_major = TD_PLUGIN_ABI_MAJOR,
                                 .platform = "parrot",
                                 .load = load};
