#include "checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../llama2c/vocabulary.h"

enum { MAX_WIDTH = 1 << 20, MAX_LAYERS = 1024, TENSORS_IN_LAYER = 9, LATER_MAGIC = 0x616B3432 };

/* The file is this and then FP32 tensors, in the order of `walk`. */
typedef struct {
    int32_t dim, hidden_dim, layers, heads, kv_heads;
    int32_t vocabulary; /* negative if the output has weights of its own */
    int32_t context;
} header;

typedef struct {
    const lcpp_api *api;
    struct gguf_context *gguf; /* NULL to only measure */
    struct ggml_context *tensors;
    const char *file;
    uint64_t at;
} walker;

static void add(walker *w, const char *name, int64_t rows, int64_t columns) {
    if (w->gguf) {
        struct ggml_tensor *t = w->api->ggml_new_tensor_2d(w->tensors, LCPP_F32, columns, rows);
        w->api->gguf_add_tensor(w->gguf, w->api->ggml_set_name(t, name));
        w->api->gguf_set_tensor_data(w->gguf, name, w->file + w->at);
    }
    w->at += (uint64_t)(rows * columns) * sizeof(float);
}

/* Both programs rotate neighbouring pairs, so queries and keys need no reordering. */
static void walk(walker *w, const header *h) {
    int64_t dim = h->dim, head = dim / h->heads, kv = head * h->kv_heads;
    const struct {
        const char *name;
        int64_t rows, columns;
    } parts[TENSORS_IN_LAYER] = {
        {"attn_norm", 1, dim},
        {"attn_q", dim, dim},
        {"attn_k", kv, dim},
        {"attn_v", kv, dim},
        {"attn_output", dim, dim},
        {"ffn_norm", 1, dim},
        {"ffn_gate", h->hidden_dim, dim},
        {"ffn_down", dim, h->hidden_dim},
        {"ffn_up", h->hidden_dim, dim},
    };
    w->at = sizeof *h;
    add(w, "token_embd.weight", abs(h->vocabulary), dim);
    for (int part = 0; part < TENSORS_IN_LAYER; part++) {
        for (int layer = 0; layer < h->layers; layer++) {
            char name[64];
            snprintf(name, sizeof name, "blk.%d.%s.weight", layer, parts[part].name);
            add(w, name, parts[part].rows, parts[part].columns);
        }
    }
    add(w, "output_norm.weight", 1, dim);
    w->at += (uint64_t)(h->context * head) * sizeof(float); /* the rotation's cosines and sines */
    if (h->vocabulary < 0) add(w, "output.weight", -h->vocabulary, dim);
}

static bool is_plausible(const header *h) {
    const int32_t sizes[] = {h->dim, h->hidden_dim, h->layers, h->heads, h->kv_heads, h->context};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        if (sizes[i] < 1 || sizes[i] > MAX_WIDTH) return false;
    return h->layers <= MAX_LAYERS && h->vocabulary && h->vocabulary >= -MAX_WIDTH &&
           h->vocabulary <= MAX_WIDTH && h->dim % (2 * h->heads) == 0 &&
           h->heads % h->kv_heads == 0;
}

static td_plugin_status check(td_plugin_host *host, const char *path, const header *h,
                              uint64_t bytes) {
    const char *problem = "is neither a GGUF file nor a checkpoint of llama2.c. For other weights, "
                          "use llama.cpp's convert_hf_to_gguf.py";
    if (h->dim == LATER_MAGIC)
        problem = "is a checkpoint of llama2.c's version 1 or 2; export it with --version 0";
    if (memcmp(h, "version https", 13) == 0)
        problem = "is a Git LFS pointer, not the model; run `git lfs pull`";
    if (!is_plausible(h)) {
        host->fail(host, TD_PLUGIN_FAILED, "%s %s", path, problem);
        return TD_PLUGIN_FAILED; /* spelt out, for the analyzer */
    }
    walker measure = {0};
    walk(&measure, h);
    if (measure.at == bytes) return TD_PLUGIN_OK;
    return host->fail(host, TD_PLUGIN_FAILED,
                      "%s has %llu bytes, and a checkpoint of llama2.c with its header has %llu; "
                      "download or export it again",
                      path, (unsigned long long)bytes, (unsigned long long)measure.at);
}

/* A new string, as SentencePiece spells the token; or NULL. */
static char *spell(const llama2c_token *token) {
    static const char *const marks[] = {"<unk>", "<s>", "</s>"};
    static const char space[] = "\u2581";
    if (token->id < LLAMA2C_FIRST_BYTE) return strdup(marks[token->id]);
    size_t room = 3 * token->text.len + sizeof "<0x00>", len = 0;
    char *text = calloc(room, 1);
    if (text && token->id < LLAMA2C_FIRST_WORD) {
        snprintf(text, room, "<0x%02X>", (unsigned char)*token->text.ptr);
        return text;
    }
    for (size_t i = 0; text && i < token->text.len; i++) {
        bool is_space = token->text.ptr[i] == ' ';
        memcpy(text + len, is_space ? space : &token->text.ptr[i], is_space ? 3 : 1);
        len += is_space ? 3 : 1;
    }
    return text;
}

typedef struct {
    char *text;
    uint32_t id;
} spelling;

static int by_text_then_id(const void *a, const void *b) {
    const spelling *first = a, *second = b;
    int order = strcmp(first->text, second->text);
    return order ? order : (first->id > second->id) - (first->id < second->id);
}

/* llama.cpp aborts on two tokens that it is given alike, which the file may spell differently. */
static td_plugin_status check_words(td_plugin_host *host, const llama2c_vocabulary *v,
                                    const char *path) {
    spelling *all = calloc(v->count, sizeof *all);
    uint32_t count = 0;
    for (; all && count < v->count; count++) {
        all[count] = (spelling){spell(&v->tokens[count]), count};
        if (!all[count].text) break;
    }
    td_plugin_status status = TD_PLUGIN_OK;
    if (all && count == v->count)
        qsort(all, count, sizeof *all, by_text_then_id);
    else
        status = host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for the tokenizer");
    for (uint32_t i = 1; !status && i < count; i++)
        if (*all[i].text && strcmp(all[i - 1].text, all[i].text) == 0)
            status =
                host->fail(host, TD_PLUGIN_FAILED,
                           "tokens %u and %u of %s have the same text; download or export it again",
                           all[i - 1].id, all[i].id, path);
    while (count) free(all[--count].text);
    free(all);
    return status;
}

static bool add_vocabulary(const walker *w, const llama2c_vocabulary *v) {
    char **texts = calloc(v->count, sizeof *texts);
    float *scores = calloc(v->count, sizeof *scores);
    int32_t *types = calloc(v->count, sizeof *types);
    bool ok = texts && scores && types;
    for (uint32_t id = 0; ok && id < v->count; id++) {
        texts[id] = spell(&v->tokens[id]);
        ok = texts[id];
        scores[id] = v->tokens[id].score;
        types[id] = id >= LLAMA2C_FIRST_WORD   ? LCPP_TOKEN_NORMAL
                    : id >= LLAMA2C_FIRST_BYTE ? LCPP_TOKEN_BYTE
                    : id                       ? LCPP_TOKEN_CONTROL
                                               : LCPP_TOKEN_UNKNOWN;
    }
    if (ok) {
        const lcpp_api *api = w->api;
        api->gguf_set_val_str(w->gguf, "tokenizer.ggml.model", "llama");
        api->gguf_set_arr_str(w->gguf, "tokenizer.ggml.tokens", (const char **)texts, v->count);
        api->gguf_set_arr_data(w->gguf, "tokenizer.ggml.scores", LCPP_GGUF_FLOAT32, scores,
                               v->count);
        api->gguf_set_arr_data(w->gguf, "tokenizer.ggml.token_type", LCPP_GGUF_INT32, types,
                               v->count);
    }
    for (uint32_t id = 0; texts && id < v->count; id++) free(texts[id]);
    free(texts);
    free(scores);
    free(types);
    return ok;
}

static void add_sizes(const walker *w, const header *h) {
    const struct {
        const char *key;
        int32_t value;
    } sizes[] = {
        {"llama.context_length", h->context},
        {"llama.embedding_length", h->dim},
        {"llama.feed_forward_length", h->hidden_dim},
        {"llama.block_count", h->layers},
        {"llama.attention.head_count", h->heads},
        {"llama.attention.head_count_kv", h->kv_heads},
        {"llama.rope.dimension_count", h->dim / h->heads},
    };
    w->api->gguf_set_val_str(w->gguf, "general.architecture", "llama");
    w->api->gguf_set_val_f32(w->gguf, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        w->api->gguf_set_val_u32(w->gguf, sizes[i].key, (uint32_t)sizes[i].value);
}

static td_plugin_status write_gguf(lcpp_api *api, const header *h, const char *file,
                                   const llama2c_vocabulary *vocabulary, int *fd) {
    size_t tensors = (size_t)h->layers * TENSORS_IN_LAYER + 3;
    walker w = {.api = api,
                .gguf = api->gguf_init_empty(),
                .tensors = api->ggml_init((lcpp_ggml_params){
                    .mem_size = tensors * api->ggml_tensor_overhead(), .no_alloc = true}),
                .file = file};
    add_sizes(&w, h);
    walk(&w, h);
    *fd = memfd_create("model.gguf", MFD_CLOEXEC);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", *fd);
    bool ok = add_vocabulary(&w, vocabulary) && api->gguf_write_to_file(w.gguf, path, false);
    api->gguf_free(w.gguf);
    api->ggml_free(w.tensors);
    return ok ? TD_PLUGIN_OK : lcpp_fail(api, "cannot convert the checkpoint");
}

static td_plugin_status convert(lcpp_api *api, const char *path, const char *file, size_t bytes,
                                const char *tokenizer, int *fd) {
    header h = {0};
    memcpy(&h, file, bytes < sizeof h ? bytes : sizeof h);
    char beside[PATH_MAX];
    snprintf(beside, sizeof beside, "%.*s/tokenizer.bin", (int)(strrchr(path, '/') - path), path);
    if (!*tokenizer) tokenizer = beside;
    llama2c_vocabulary vocabulary = {0};
    td_plugin_status status = check(api->host, path, &h, bytes);
    if (!status)
        status =
            llama2c_vocabulary_init(&vocabulary, api->host, tokenizer, (uint32_t)abs(h.vocabulary));
    if (!status) status = check_words(api->host, &vocabulary, tokenizer);
    if (!status) status = write_gguf(api, &h, file, &vocabulary, fd);
    llama2c_vocabulary_fini(&vocabulary);
    return status;
}

td_plugin_status lcpp_convert_checkpoint(lcpp_api *api, const char *path, const char *tokenizer,
                                         int *fd) {
    int source = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info = {0};
    void *file = source >= 0 && fstat(source, &info) == 0
                     ? mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, source, 0)
                     : MAP_FAILED;
    const char *cause = source >= 0 && !info.st_size ? "it is empty" : strerror(errno);
    if (S_ISDIR(info.st_mode)) cause = "it is a folder; name the model's file";
    if (source >= 0) close(source);
    if (file == MAP_FAILED)
        return api->host->fail(api->host, TD_PLUGIN_FAILED, "cannot read %s: %s", path, cause);
    td_plugin_status status = convert(api, path, file, (size_t)info.st_size, tokenizer, fd);
    munmap(file, (size_t)info.st_size);
    return status;
}
