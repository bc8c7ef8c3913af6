/* Byte-pair encoding, as SentencePiece has it: the text gets a space in front and falls into
 * characters, and then the two neighbours that make the best-scored word join, again and again. */
#include <string.h>

#include "vocabulary.h"

/* A join that was possible once. It still is if its two parts are as they were. */
typedef struct {
    float score;
    uint32_t start, middle, end;
} join;

/* Parts are known by the offsets at which they start. */
typedef struct {
    const llama2c_vocabulary *vocabulary;
    char *text;
    uint32_t len;
    uint32_t *ends; /* 0 where no part starts */
    uint32_t *previous;
    join *heap;
    size_t joins;
} encoding;

static bool goes_before(join a, join b) {
    return a.score > b.score || (a.score == b.score && a.start < b.start);
}

static const llama2c_token *word_at(const encoding *e, uint32_t start, uint32_t end) {
    return llama2c_find_word(e->vocabulary, (td_plugin_bytes){e->text + start, end - start});
}

/* Of the part at `middle` with the one before it. */
static void offer(encoding *e, uint32_t middle) {
    if (middle == 0 || middle == e->len) return;
    const llama2c_token *word = word_at(e, e->previous[middle], e->ends[middle]);
    if (!word) return;
    join offered = {word->score, e->previous[middle], middle, e->ends[middle]};
    size_t at = e->joins++;
    for (; at && goes_before(offered, e->heap[(at - 1) / 2]); at = (at - 1) / 2)
        e->heap[at] = e->heap[(at - 1) / 2];
    e->heap[at] = offered;
}

static join take_best(encoding *e) {
    join best = e->heap[0], last = e->heap[--e->joins];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < e->joins; at = child) {
        child += child + 1 < e->joins && goes_before(e->heap[child + 1], e->heap[child]);
        if (!goes_before(e->heap[child], last)) break;
        e->heap[at] = e->heap[child];
    }
    e->heap[at] = last;
    return best;
}

static void split_and_join(encoding *e) {
    memset(e->ends, 0, (e->len + 1) * sizeof *e->ends);
    for (uint32_t start = 0, end = 1; start < e->len; start = end++) {
        while (end < e->len && (e->text[end] & 0xC0) == 0x80) end++;
        e->ends[start] = end;
        e->previous[end] = start;
        offer(e, start);
    }
    while (e->joins) {
        join j = take_best(e);
        if (e->ends[j.start] != j.middle || e->ends[j.middle] != j.end) continue;
        e->ends[j.start] = j.end;
        e->ends[j.middle] = 0;
        e->previous[j.end] = j.start;
        offer(e, j.start);
        offer(e, j.end);
    }
}

const int32_t *llama2c_encode(const llama2c_vocabulary *v, td_plugin_host *host,
                              td_plugin_bytes text, size_t *count) {
    size_t room = text.len + 2;
    int32_t *tokens = host->allocate(host, room * sizeof *tokens);
    *count = 0;
    tokens[(*count)++] = LLAMA2C_START;
    if (!text.len) return tokens;
    /* Each character offers one join, and each join that is made takes one and offers two. */
    encoding e = {.vocabulary = v,
                  .text = host->allocate(host, room),
                  .len = (uint32_t)text.len + 1,
                  .ends = host->allocate(host, room * sizeof(uint32_t)),
                  .previous = host->allocate(host, room * sizeof(uint32_t)),
                  .heap = host->allocate(host, 2 * room * sizeof(join))};
    e.text[0] = ' ';
    memcpy(e.text + 1, text.ptr, text.len);
    split_and_join(&e);
    for (uint32_t start = 0; start < e.len; start = e.ends[start]) {
        const llama2c_token *word = word_at(&e, start, e.ends[start]);
        if (word) tokens[(*count)++] = word->id;
        for (uint32_t at = start; !word && at < e.ends[start]; at++)
            tokens[(*count)++] = LLAMA2C_FIRST_BYTE + (unsigned char)e.text[at];
    }
    return tokens;
}
