/* llama2.c's tokenizer.bin, for both of the runtimes that take one.
 *
 * The file is a u32, the longest piece's length, and then for each token an f32 score, a u32 length
 * and the piece. Tokens 0 to 2 are the marks for unknown, start and end, and the next 256 stand for
 * single bytes. */
#pragma once

#include <stdbool.h>
#include <torchd/plugin.h>

enum { LLAMA2C_START = 1, LLAMA2C_END = 2, LLAMA2C_FIRST_BYTE = 3, LLAMA2C_FIRST_WORD = 259 };

typedef struct {
    td_plugin_bytes text; /* empty for a mark */
    float score;
    int32_t id;
} llama2c_token;

/* All zeros may be given to `_fini`, and so may one that failed. */
typedef struct {
    char *file;
    llama2c_token *tokens;
    llama2c_token *words; /* those from LLAMA2C_FIRST_WORD on, sorted by their text */
    uint32_t count;
    char bytes[256];
} llama2c_vocabulary;

/* It must not move afterwards. `size` is the model's number of tokens, which the file must have. */
td_plugin_status llama2c_vocabulary_init(llama2c_vocabulary *v, td_plugin_host *host,
                                         const char *path, uint32_t size);
void llama2c_vocabulary_fini(llama2c_vocabulary *v);
/* NULL if no word has that text. */
const llama2c_token *llama2c_find_word(const llama2c_vocabulary *v, td_plugin_bytes text);

/* encode.c: starts with LLAMA2C_START. The tokens come from the host's `allocate`. */
const int32_t *llama2c_encode(const llama2c_vocabulary *v, td_plugin_host *host,
                              td_plugin_bytes text, size_t *count);

/* llama2.c's stories have no end mark, only the start of the next. */
static inline bool llama2c_ends_text(int32_t token) {
    return token == LLAMA2C_START || token == LLAMA2C_END;
}
