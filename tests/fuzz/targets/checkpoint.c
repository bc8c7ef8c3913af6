/* llama2.c's checkpoint and tokenizer.bin. In llama.cpp's place stands a check of what it is given.
 */
#include "llama/checkpoint.h"

#include <unistd.h>

#include "fuzz.h"
#include "llama2c/vocabulary.h"

enum { DIM, HIDDEN, LAYERS, HEADS, KV_HEADS, TOKENS, CONTEXT, FIELDS };
enum { MOST_FILE_BYTES = 1 << 20 };

static struct {
    size_t next_bytes, all_bytes; /* of tensors */
    size_t tokens;
} given;

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
static struct gguf_context *new_gguf(void) {
    return (void *)&given;
}
static struct ggml_context *new_tensors(lcpp_ggml_params params) {
    return (void *)&given;
}
static size_t overhead(void) {
    return 1;
}
static struct ggml_tensor *new_tensor(struct ggml_context *c, lcpp_ggml_type type, int64_t columns,
                                      int64_t rows) {
    CHECK(columns > 0 && rows > 0);
    given.next_bytes = (size_t)(columns * rows) * sizeof(float);
    return (void *)&given;
}
static struct ggml_tensor *set_name(struct ggml_tensor *t, const char *name) {
    return t;
}
static void set_data(struct gguf_context *g, const char *name, const void *data) {
    fuzz_touch((td_str){data, given.next_bytes});
    given.all_bytes += given.next_bytes;
}
/* llama.cpp aborts on two tokens that are spelt alike, unless they are empty. */
static void set_tokens(struct gguf_context *g, const char *key, const char **texts, size_t count) {
    const char **sorted = (void *)fuzz_copy((td_str){(char *)texts, count * sizeof *texts}, 0).ptr;
    qsort(sorted, count, sizeof *sorted, by_text);
    for (size_t i = 1; i < count; i++) CHECK(!*sorted[i] || strcmp(sorted[i - 1], sorted[i]) != 0);
    given.tokens = count;
}
static void set_array(struct gguf_context *g, const char *key, lcpp_gguf_type type,
                      const void *data, size_t count) {
    fuzz_touch((td_str){data, count * sizeof(int32_t)});
}
static void set_size(struct gguf_context *g, const char *key, uint32_t value) {
    CHECK(value > 0 && value <= INT32_MAX);
}
static bool write_file(const struct gguf_context *g, const char *path, bool only_head) {
    return true;
}
static void set_real(struct gguf_context *g, const char *key, float value) {}
static void set_text(struct gguf_context *g, const char *key, const char *value) {}
static void add_tensor(struct gguf_context *g, const struct ggml_tensor *t) {}
static void free_gguf(struct gguf_context *g) {}
static void free_tensors(struct ggml_context *c) {}
/* NOLINTEND(misc-unused-parameters) */
#pragma GCC diagnostic pop

static lcpp_api api = {.gguf_init_empty = new_gguf,
                       .ggml_init = new_tensors,
                       .ggml_tensor_overhead = overhead,
                       .ggml_new_tensor_2d = new_tensor,
                       .ggml_set_name = set_name,
                       .gguf_add_tensor = add_tensor,
                       .gguf_set_tensor_data = set_data,
                       .gguf_set_arr_str = set_tokens,
                       .gguf_set_arr_data = set_array,
                       .gguf_set_val_u32 = set_size,
                       .gguf_set_val_f32 = set_real,
                       .gguf_set_val_str = set_text,
                       .gguf_write_to_file = write_file,
                       .gguf_free = free_gguf,
                       .ggml_free = free_tensors};

/* The usual first tokens, less as many as the first byte says, and then the rest of `in`. */
static const char *write_tokenizer(td_str in, uint32_t *count) {
    static const char record[] = "\0\0\0\0\6\0\0\0<0x00>";
    *count = LLAMA2C_FIRST_WORD - fuzz_byte(&in);
    td_buf file = {0};
    td_buf_add_str(&file, TD_STR("\6\0\0\0"));
    for (uint32_t i = 0; i < *count; i++) td_buf_add(&file, record, sizeof record - 1);
    td_buf_add_str(&file, in);
    for (uint32_t head[2]; in.len >= sizeof head; ++*count) {
        memcpy(head, fuzz_take(&in, sizeof head).ptr, sizeof head);
        fuzz_take(&in, head[1]);
    }
    const char *path = fuzz_file("tokenizer.bin", td_buf_str(&file));
    td_buf_fini(&file);
    return path;
}

/* As llama2.c's run.c maps them. In doubles, which no header overflows. */
static double weight_bytes(const int32_t h[FIELDS]) {
    double dim = h[DIM], kv = dim * h[KV_HEADS] / TD_MAX(h[HEADS], 1);
    double layer = dim * (2 + 2 * dim + 2 * kv + 3.0 * h[HIDDEN]);
    double embeddings = h[TOKENS] < 0 ? -2.0 * h[TOKENS] : h[TOKENS];
    return sizeof(float) * (embeddings * dim + h[LAYERS] * layer + dim);
}

/* Flags, a header and a tokenizer. The file gets the size that its header asks for, or nearly. */
static bool checkpoint(td_str in, td_error *err) {
    api.host = fuzz_host(err);
    unsigned flags = fuzz_byte(&in);
    int32_t h[FIELDS] = {0};
    td_str head = fuzz_take(&in, sizeof h);
    memcpy(h, head.ptr, head.len);
    uint32_t tokens = 0;
    write_tokenizer(in, &tokens);
    if (flags & 1) h[TOKENS] = h[TOKENS] < 0 ? -(int32_t)tokens : (int32_t)tokens;
    double rotation_bytes = sizeof(float) * (double)h[CONTEXT] * h[DIM] / TD_MAX(h[HEADS], 1);
    double bytes = sizeof h + weight_bytes(h) + rotation_bytes + (int)(flags / 2 % 3) - 1;
    const char *path = fuzz_file("model.bin", (td_str){(char *)h, head.len});
    if (bytes >= 0 && bytes <= MOST_FILE_BYTES) CHECK(truncate(path, (off_t)bytes) == 0);

    int fd = -1;
    given.all_bytes = 0;
    bool ok = lcpp_convert_checkpoint(&api, path, "", &fd) == TD_PLUGIN_OK;
    if (fd >= 0) close(fd);
    if (ok) CHECK(flags / 2 % 3 == 1 && (double)given.all_bytes == weight_bytes(h));
    if (ok) CHECK(given.tokens == tokens && (uint32_t)abs(h[TOKENS]) == tokens);
    return ok;
}

/* A text and a tokenizer. Whatever the words are, the text's tokens must spell it. */
static bool vocabulary(td_str in, td_error *err) {
    td_plugin_host *host = fuzz_host(err);
    td_str text = fuzz_part(&in);
    uint32_t size = 0;
    const char *path = write_tokenizer(in, &size);
    llama2c_vocabulary v = {0};
    bool ok = llama2c_vocabulary_init(&v, host, path, size) == TD_PLUGIN_OK;
    if (ok) {
        size_t count = 0;
        const int32_t *ids =
            llama2c_encode(&v, host, (td_plugin_bytes){text.ptr, text.len}, &count);
        td_buf spelt = {0};
        for (size_t i = 0; i < count; i++) {
            CHECK(ids[i] >= 0 && (uint32_t)ids[i] < size);
            td_buf_add(&spelt, v.tokens[ids[i]].text.ptr, v.tokens[ids[i]].text.len);
        }
        td_str rest = td_buf_str(&spelt);
        CHECK(fuzz_byte(&rest) == (text.len ? ' ' : 0) && td_str_eq(rest, text));
        td_buf_fini(&spelt);
    }
    llama2c_vocabulary_fini(&v);
    return ok;
}

const fuzz_parser fuzz_parsers[] = {{'c', checkpoint}, {'v', vocabulary}, {0}};
