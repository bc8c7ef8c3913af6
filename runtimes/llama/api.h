/* The part of llama.cpp's C interface that we call, declared here so that building needs no copy of
 * it. tests/native/llama_abi.c.in checks this against the real headers.
 *
 * The library passes its parameters by value, and their layout changes between releases that have
 * one version number. So we start from its defaults, pass on whatever we do not know, and take the
 * library only if its defaults stand where we expect them.
 *
 * In this runtime, a function that returns a status other than TD_PLUGIN_OK has given the host its
 * message. */
#pragma once

#include <stdbool.h>
#include <torchd/plugin.h>

struct llama_model;
struct llama_vocab;
struct llama_context;
struct llama_memory_i;
struct llama_batch_ext;
struct ggml_context;
struct ggml_tensor;
struct gguf_context;

enum {
    LCPP_SPLIT_NONE = 0,
    LCPP_SPLIT_LAYER = 1,
    LCPP_POOLING_MEAN = 1,
    LCPP_POOLING_RANK = 4,
    LCPP_PROCESS_ENCODE = 0,
    LCPP_PROCESS_DECODE = 1,
    LCPP_LOG_ERROR = 4,
    LCPP_F32 = 0,
    LCPP_F16 = 1,
    LCPP_GGUF_INT32 = 5,
    LCPP_GGUF_FLOAT32 = 6,
    LCPP_VOCAB_NONE = 0,
    LCPP_TOKEN_NORMAL = 1,
    LCPP_TOKEN_UNKNOWN = 2,
    LCPP_TOKEN_CONTROL = 3,
    LCPP_TOKEN_BYTE = 6,
    LCPP_SPARE_BYTES = 256, /* for what a later release appends */
};

typedef struct {
    void **devices;
    const void *tensor_buft_overrides;
    int32_t n_gpu_layers, split_mode, load_mode, lazy_mode, main_gpu;
    const void *tensor_split, *progress_callback, *progress_callback_user_data, *kv_overrides;
    bool vocab_only, check_tensors, use_extra_bufts;
    char rest[LCPP_SPARE_BYTES];
} lcpp_model_params;

typedef struct {
    uint32_t n_ctx, n_batch, n_ubatch, n_seq_max, n_rs_seq, n_outputs_max, n_outputs_max_per_seq;
    int32_t n_threads, n_threads_batch;
    int32_t ctx_type, rope_scaling_type, pooling_type, attention_type, flash_attn_type;
    float rope_freq_base, rope_freq_scale;
    float yarn_ext_factor, yarn_attn_factor, yarn_beta_fast, yarn_beta_slow;
    uint32_t yarn_orig_ctx;
    const void *cb_eval, *cb_eval_user_data;
    int32_t type_k, type_v;
    size_t moe_cache_size;
    float moe_cache_cpu_share;
    const void *abort_callback, *abort_callback_data;
    bool embeddings, offload_kqv, no_perf, op_offload, swa_full, kv_unified;
    char rest[LCPP_SPARE_BYTES];
} lcpp_context_params;

#ifndef LCPP_REAL_TYPES
typedef struct {
    const char *role, *content;
} lcpp_message;

typedef struct {
    size_t mem_size;
    void *mem_buffer;
    bool no_alloc;
} lcpp_ggml_params;

typedef int lcpp_log_level, lcpp_process_type, lcpp_ggml_type, lcpp_gguf_type, lcpp_vocab_type;
#define LCPP_PARAMS(kind) lcpp_##kind##_params
#endif

/* X(result, name, parameters...) */
/* clang-format off */
#define LCPP_FUNCTIONS(X) \
    X(const char *, llama_version, void) \
    X(const char *, llama_print_system_info, void) \
    X(void, llama_backend_init, void) \
    X(void, llama_log_set, void (*)(lcpp_log_level, const char *, void *), void *) \
    X(bool, llama_supports_gpu_offload, void) \
    X(LCPP_PARAMS(model), llama_model_default_params, void) \
    X(LCPP_PARAMS(context), llama_context_default_params, void) \
    X(struct llama_model *, llama_model_load_from_file, const char *, LCPP_PARAMS(model)) \
    X(void, llama_model_free, struct llama_model *) \
    X(int32_t, llama_model_desc, const struct llama_model *, char *, size_t) \
    X(int32_t, llama_model_meta_val_str, const struct llama_model *, const char *, char *, size_t) \
    X(int32_t, llama_model_n_ctx_train, const struct llama_model *) \
    X(int32_t, llama_model_n_embd_out, const struct llama_model *) \
    X(int32_t, llama_model_n_swa, const struct llama_model *) \
    X(bool, llama_model_has_encoder, const struct llama_model *) \
    X(bool, llama_model_is_recurrent, const struct llama_model *) \
    X(bool, llama_model_is_hybrid, const struct llama_model *) \
    X(bool, llama_model_is_diffusion, const struct llama_model *) \
    X(const char *, llama_model_chat_template, const struct llama_model *, const char *) \
    X(const struct llama_vocab *, llama_model_get_vocab, const struct llama_model *) \
    X(lcpp_vocab_type, llama_vocab_type, const struct llama_vocab *) \
    X(int32_t, llama_vocab_n_tokens, const struct llama_vocab *) \
    X(int32_t, llama_vocab_bos, const struct llama_vocab *) \
    X(bool, llama_vocab_get_add_bos, const struct llama_vocab *) \
    X(bool, llama_vocab_is_eog, const struct llama_vocab *, int32_t) \
    X(bool, llama_vocab_is_control, const struct llama_vocab *, int32_t) \
    X(int32_t, llama_tokenize, const struct llama_vocab *, const char *, int32_t, int32_t *, int32_t, bool, bool) \
    X(int32_t, llama_token_to_piece, const struct llama_vocab *, int32_t, char *, int32_t, int32_t, bool) \
    X(int32_t, llama_chat_apply_template, const char *, const lcpp_message *, size_t, bool, char *, int32_t) \
    X(int32_t, llama_chat_builtin_templates, const char **, size_t) \
    X(struct llama_context *, llama_init_from_model, struct llama_model *, LCPP_PARAMS(context)) \
    X(void, llama_free, struct llama_context *) \
    X(struct llama_memory_i *, llama_get_memory, const struct llama_context *) \
    X(void, llama_memory_clear, struct llama_memory_i *, bool) \
    X(bool, llama_memory_seq_rm, struct llama_memory_i *, int32_t, int32_t, int32_t) \
    X(int32_t, llama_memory_seq_pos_min, struct llama_memory_i *, int32_t) \
    X(void, llama_memory_seq_cp, struct llama_memory_i *, int32_t, int32_t, int32_t, int32_t) \
    X(struct llama_batch_ext *, llama_batch_ext_init, struct llama_context *) \
    X(void, llama_batch_ext_free, struct llama_batch_ext *) \
    X(void, llama_batch_ext_clear, struct llama_batch_ext *) \
    X(int32_t, llama_batch_ext_add_token, struct llama_batch_ext *, int32_t, int32_t) \
    X(bool, llama_batch_ext_set_pos, struct llama_batch_ext *, int32_t, const int32_t *) \
    X(bool, llama_batch_ext_set_output_logits, struct llama_batch_ext *, int32_t, bool) \
    X(int32_t, llama_process, struct llama_context *, lcpp_process_type, struct llama_batch_ext *) \
    X(float *, llama_get_logits_ith, struct llama_context *, int32_t) \
    X(float *, llama_get_embeddings_seq, struct llama_context *, int32_t) \
    X(struct ggml_context *, ggml_init, lcpp_ggml_params) \
    X(void, ggml_free, struct ggml_context *) \
    X(size_t, ggml_tensor_overhead, void) \
    X(struct ggml_tensor *, ggml_new_tensor_2d, struct ggml_context *, lcpp_ggml_type, int64_t, int64_t) \
    X(struct ggml_tensor *, ggml_set_name, struct ggml_tensor *, const char *) \
    X(struct gguf_context *, gguf_init_empty, void) \
    X(void, gguf_free, struct gguf_context *) \
    X(void, gguf_set_val_u32, struct gguf_context *, const char *, uint32_t) \
    X(void, gguf_set_val_f32, struct gguf_context *, const char *, float) \
    X(void, gguf_set_val_str, struct gguf_context *, const char *, const char *) \
    X(void, gguf_set_arr_data, struct gguf_context *, const char *, lcpp_gguf_type, const void *, size_t) \
    X(void, gguf_set_arr_str, struct gguf_context *, const char *, const char **, size_t) \
    X(void, gguf_add_tensor, struct gguf_context *, const struct ggml_tensor *) \
    X(void, gguf_set_tensor_data, struct gguf_context *, const char *, const void *) \
    X(bool, gguf_write_to_file, const struct gguf_context *, const char *, bool)
/* clang-format on */

typedef struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define LCPP_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
    LCPP_FUNCTIONS(LCPP_POINTER)
    td_plugin_host *host;
    char errors[1024]; /* the library's latest; the caller may empty it */
} lcpp_api;

/* It must not move afterwards. */
td_plugin_status lcpp_open(lcpp_api *api, td_plugin_host *host);
void lcpp_close(lcpp_api *api);
/* Fails with `what`, and the library's own errors. */
td_plugin_status lcpp_fail(lcpp_api *api, const char *what);
