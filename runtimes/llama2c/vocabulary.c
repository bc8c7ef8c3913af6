#include "vocabulary.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FILE_BYTES = 64 << 20, MAX_PIECE_BYTES = 4096, RECORD_HEAD_BYTES = 8 };

static td_plugin_status read_file(llama2c_vocabulary *v, td_plugin_host *host, const char *path,
                                  size_t *len) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return host->fail(host, TD_PLUGIN_FAILED,
                          "cannot read the tokenizer %s: %s. Name it with --tokenizer, or "
                          "tokenizerFile in the model's YAML",
                          path, strerror(errno));
    struct stat info;
    bool fits = fstat(fileno(file), &info) == 0 && info.st_size <= MAX_FILE_BYTES;
    v->file = fits ? malloc((size_t)info.st_size + 1) : NULL;
    *len = v->file ? fread(v->file, 1, (size_t)info.st_size, file) : 0;
    fclose(file);
    return TD_PLUGIN_OK;
}

/* Fills `tokens`, which has room, unless the file is of another kind. */
static bool parse(llama2c_vocabulary *v, size_t len) {
    size_t at = sizeof(uint32_t);
    while (at + RECORD_HEAD_BYTES <= len) {
        llama2c_token *token = &v->tokens[v->count];
        uint32_t bytes;
        memcpy(&token->score, v->file + at, sizeof token->score);
        memcpy(&bytes, v->file + at + sizeof token->score, sizeof bytes);
        at += RECORD_HEAD_BYTES;
        if (bytes > MAX_PIECE_BYTES) return false;
        token->text = (td_plugin_bytes){v->file + at, bytes};
        token->id = (int32_t)v->count++;
        at += bytes;
    }
    if (at != len || v->count < LLAMA2C_FIRST_WORD) return false;
    /* Early files have the character in place of its name. */
    td_plugin_bytes zero = v->tokens[LLAMA2C_FIRST_BYTE].text;
    return (zero.len == 6 && memcmp(zero.ptr, "<0x00>", 6) == 0) || (zero.len == 1 && !*zero.ptr);
}

static int by_text(const void *a, const void *b) {
    td_plugin_bytes first = ((const llama2c_token *)a)->text;
    td_plugin_bytes second = ((const llama2c_token *)b)->text;
    int order = memcmp(first.ptr, second.ptr, first.len < second.len ? first.len : second.len);
    return order ? order : (first.len > second.len) - (first.len < second.len);
}

td_plugin_status llama2c_vocabulary_init(llama2c_vocabulary *v, td_plugin_host *host,
                                         const char *path, uint32_t size) {
    size_t len = 0;
    td_plugin_status status = read_file(v, host, path, &len);
    if (status) return status;
    v->tokens = calloc(len / RECORD_HEAD_BYTES + 1, sizeof *v->tokens);
    v->words = calloc(len / RECORD_HEAD_BYTES + 1, sizeof *v->words);
    if (!v->tokens || !v->words)
        return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for the tokenizer");
    if (!parse(v, len))
        return host->fail(host, TD_PLUGIN_FAILED,
                          "%s is no tokenizer.bin of llama2.c, or it is cut short; llama2.c's "
                          "tokenizer.py makes one from a SentencePiece tokenizer.model",
                          path);
    if (v->count != size)
        return host->fail(host, TD_PLUGIN_FAILED,
                          "the model has %u tokens, and %s has %u; give --tokenizer the file that "
                          "the model was trained with",
                          size, path, v->count);
    for (int id = 0; id < LLAMA2C_FIRST_BYTE; id++) v->tokens[id].text.len = 0;
    for (int byte = 0; byte < 256; byte++) {
        v->bytes[byte] = (char)byte;
        v->tokens[LLAMA2C_FIRST_BYTE + byte].text = (td_plugin_bytes){&v->bytes[byte], 1};
    }
    size_t words = v->count - LLAMA2C_FIRST_WORD;
    memcpy(v->words, v->tokens + LLAMA2C_FIRST_WORD, words * sizeof *v->words);
    qsort(v->words, words, sizeof *v->words, by_text);
    return TD_PLUGIN_OK;
}

void llama2c_vocabulary_fini(llama2c_vocabulary *v) {
    free(v->file);
    free(v->tokens);
    free(v->words);
}

const llama2c_token *llama2c_find_word(const llama2c_vocabulary *v, td_plugin_bytes text) {
    return bsearch(&(llama2c_token){.text = text}, v->words, v->count - LLAMA2C_FIRST_WORD,
                   sizeof *v->words, by_text);
}
