/* The interface between torchd's native worker and a plug-in that runs a model.
 *
 * A plug-in is a shared library that exports one symbol, `torchd_plugin`, and links to nothing of
 * torchd's. The worker decodes requests, checks them against what the plug-in declared, joins them
 * into batches and encodes the answers; the plug-in turns tensors into tensors. For a language
 * model it turns text into tokens and tokens into scores, and the worker does the rest.
 *
 * Growth: a plug-in may meet a worker of a later release than its header, or of an earlier one.
 * - A struct starts with its `size` as its maker compiled it, and neither side touches a field past
 *   that: see TD_PLUGIN_HAS. So set the fields of a struct that the other side made one by one, and
 *   never assign or copy it whole.
 * - Fields are only appended, and zero in a new one means what its absence did. So zero the fields
 *   that you do not set, as an initialiser does.
 * - No struct ends in padding, which `size` could not tell from a field.
 * - Structs cross by pointer and never as arrays. td_plugin_bytes alone is fixed.
 * - Constants keep their values, but the enums and a message's roles may gain more. Answer a type
 *   or a role that you do not know with TD_PLUGIN_BAD_INPUT. A status that the worker does not know
 *   counts as TD_PLUGIN_FAILED.
 *
 * Ownership: whoever allocates frees. What is passed to a call is borrowed until the call returns,
 * unless its comment says otherwise.
 *
 * Threads: a process loads one model and calls it from one thread, one call at a time. Host
 * services are for that thread, inside those calls; `log` is for any thread at any time. No C++
 * exception may leave a plug-in. */
#ifndef TORCHD_PLUGIN_H
#define TORCHD_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TD_PLUGIN_ABI_MAJOR 1

/* Whether a struct that the other side made has the field. Only one that is marked with the release
 * that added it can be missing. */
#define TD_PLUGIN_HAS(pointer, type, field) ((pointer)->size > offsetof(type, field))

enum { TD_MAX_RANK = 16, TD_ANY_RANK = -1, TD_ANY_SIZE = -1, TD_ON_CPU = -1 };

/* The data types of the Open Inference Protocol. */
typedef enum {
    TD_BOOL = 1, /* one byte, 0 or 1 */
    TD_UINT8,
    TD_UINT16,
    TD_UINT32,
    TD_UINT64,
    TD_INT8,
    TD_INT16,
    TD_INT32,
    TD_INT64,
    TD_FP16,
    TD_BF16,
    TD_FP32,
    TD_FP64,
    TD_BYTES, /* each element is a td_plugin_bytes */
    /* In a spec only. Such an input has the type that the request gave it. Such an output gets its
     * type from `run`. */
    TD_ANY_TYPE = 255,
} td_dtype;

typedef enum {
    TD_PLUGIN_OK,
    TD_PLUGIN_BAD_INPUT, /* the request is at fault */
    TD_PLUGIN_FAILED,    /* the model is at fault */
    TD_PLUGIN_OUT_OF_MEMORY,
    /* The plug-in cannot tell whose fault it is. The request is blamed if it chose a shape that the
     * specs left open, other than one row. Inputs of TD_ANY_TYPE that came as INT64 or FP64 are
     * first tried again as FP32. */
    TD_PLUGIN_CANNOT_RUN,
    /* From `load` only: a library is missing or cannot take this model, though Python might. */
    TD_PLUGIN_UNSUPPORTED,
} td_plugin_status;

typedef enum {
    TD_PLUGIN_DEBUG,
    TD_PLUGIN_INFO,
    TD_PLUGIN_WARN,
    TD_PLUGIN_ERROR,
} td_plugin_level;

typedef enum {
    TD_PLUGIN_COUNTER, /* the value is added */
    TD_PLUGIN_GAUGE,
    TD_PLUGIN_HISTOGRAM,
} td_plugin_metric_type;

/* No NUL is promised after the bytes. */
typedef struct {
    const char *ptr;
    size_t len;
} td_plugin_bytes;

/* Row-major, unpadded, in the machine's byte order, and aligned for its type. */
typedef struct td_tensor {
    uint32_t size;
    td_dtype dtype;
    int32_t rank;
    int64_t shape[TD_MAX_RANK];
    const void *data;
    /* Optional, on an output: a BYTES or INT64 vector with a label for each place along the last
     * dimension. JSON answers then show that dimension as an object. */
    const struct td_tensor *keys;
} td_tensor;

/* One input or output of a model. */
typedef struct {
    uint32_t size;
    const char *name;
    td_dtype dtype;
    int32_t rank;               /* or TD_ANY_RANK */
    int64_t shape[TD_MAX_RANK]; /* each a size or TD_ANY_SIZE */
    /* Optional. Free dimensions with the same name have the same size. */
    const char *dimension_names[TD_MAX_RANK];
} td_tensor_spec;

typedef struct {
    uint32_t size;
    td_plugin_metric_type type;
    const char *name;
    const char *unit; /* optional */
    double value;
    const char *const *labels; /* optional: name, value, name, value, ..., NULL */
} td_plugin_metric;

/* A shared library that a Python package or the system may provide. */
typedef struct {
    uint32_t size;
    const char *setting; /* optional: the server's setting that may give its path */
    const char *package; /* what to `pip install` */
    const char *folder;  /* where that package keeps it, below site-packages */
    const char *file;    /* such as "libx.so"; a version may follow it */
    const char *soname;  /* optional: its versioned name in the system's folders */
} td_plugin_library;

/* What the user asks of a language model. */
typedef struct {
    uint32_t size;
    uint32_t slots;                             /* sequences at a time, at least 1 */
    uint32_t context_tokens;                    /* 0 leaves it to the plug-in */
    uint32_t cache_tokens;                      /* likewise */
    uint32_t prompt_chunk;                      /* tokens of prompts in one step, at least 1 */
    int32_t gpu_layers;                         /* -1 for all, if the worker has a GPU */
    const char *tokenizer_file, *chat_template; /* "" if not given */
} td_plugin_language_options;

typedef struct {
    uint32_t size;
    const char *role;        /* such as "system", "user" or "assistant" */
    td_plugin_bytes content; /* UTF-8 */
} td_plugin_message;

/* One sequence's part in a step. */
typedef struct {
    uint32_t size;
    uint32_t slot;
    const int32_t *tokens; /* the sequence from its start; each is in the vocabulary */
    uint32_t start, end;   /* the slot holds those before `start`; read on to before `end` */
    uint32_t wants_output;
    /* Then the plug-in sets this to each token's logit for coming next, or to the sequence's
     * embedding. It must last until the next call that is not `piece` or `ends_text`. */
    const float *output;
} td_plugin_span;

/* A language model. The worker schedules, samples, streams and speaks the OpenAI API. */
typedef struct {
    uint32_t size;
    uint32_t vocabulary_size;
    /* If not 0 it embeds and does not generate: every span is a whole sequence, to be forgotten. */
    uint32_t embedding_size;
    uint32_t context_tokens; /* the longest sequence */
    /* With `keep`: the most in all slots together, at least `context_tokens`. What `share` gave to
     * several counts once. */
    uint32_t cache_tokens;
    /* Beside one token for each slot, a step holds at most this many. A step of embeddings holds at
     * most this many or else one sequence. */
    uint32_t prompt_chunk;
    /* With those that mark a text's start or end. `*tokens` may come from `allocate`. */
    td_plugin_status (*tokenize)(void *model, td_plugin_bytes text, const int32_t **tokens,
                                 size_t *count);
    /* Optional: the same for a conversation, up to where the assistant's answer starts. */
    td_plugin_status (*tokenize_chat)(void *model, const td_plugin_message *const *messages,
                                      size_t message_count, const int32_t **tokens, size_t *count);
    /* A token's text, which may be part of a character. It must last until the next call. */
    td_plugin_bytes (*piece)(void *model, int32_t token);
    int (*ends_text)(void *model, int32_t token);
    /* No two spans have one slot. After a failure the worker empties their slots. */
    td_plugin_status (*step)(void *model, td_plugin_span *const *spans, uint32_t count);
    /* Cuts a slot to its first `count` tokens, or else to none, and returns how many stay. NULL if
     * the model has no cache, and reads each sequence from its start. */
    uint32_t (*keep)(void *model, uint32_t slot, uint32_t count);
    /* Optional: gives the empty slot `to` the first `count` tokens of `from`. */
    void (*share)(void *model, uint32_t from, uint32_t to, uint32_t count);
} td_plugin_language;

/* What the worker does for a plug-in. It stays valid until `unload` returns. */
typedef struct td_plugin_host td_plugin_host;
struct td_plugin_host {
    uint32_t size;
    /* Keeps a message for the user and returns `status`: `return host->fail(host, ...)`. */
    td_plugin_status (*fail)(td_plugin_host *host, td_plugin_status status, const char *format, ...)
        __attribute__((format(printf, 3, 4)));
    /* One line in the server's log. */
    void (*log)(td_plugin_host *host, td_plugin_level level, const char *format, ...)
        __attribute__((format(printf, 3, 4)));
    void (*metric)(td_plugin_host *host, const td_plugin_metric *metric);
    /* In `load` only. Their order is that of the tensors in `run`. A spec that is not valid fails
     * the load, whatever `load` returns. */
    void (*declare_input)(td_plugin_host *host, const td_tensor_spec *spec);
    void (*declare_output)(td_plugin_host *host, const td_tensor_spec *spec);
    /* A handle for dlsym, which stays open. On NULL the host has kept a message that says where it
     * looked, so return TD_PLUGIN_UNSUPPORTED. */
    void *(*open_library)(td_plugin_host *host, const td_plugin_library *library);
    /* Not in `load`: memory that the host frees once it has read the call's outputs. It is aligned
     * for any type, not zeroed, and never NULL: the worker ends if there is none. */
    void *(*allocate)(td_plugin_host *host, size_t bytes);
    /* In `load` only: this model's rows affect each other, so requests must not be joined. */
    void (*forbid_joining)(td_plugin_host *host, const char *why);
    /* In `load` only, in place of inputs and outputs. The host copies it. */
    void (*declare_language)(td_plugin_host *host, const td_plugin_language *language);
};

typedef struct {
    uint32_t size;
    const char *model_name;
    const char *model_version;
    const char *model_dir;   /* absolute; also the working folder */
    const char *model_file;  /* absolute, or "" if the model names none */
    const char *config_json; /* the model's YAML file, as JSON */
    uint32_t threads;        /* this worker's share of the CPUs, at least 1 */
    td_plugin_level log_level;
    uint32_t batch_size; /* the most requests in one run */
    int32_t gpu_id;      /* a CUDA device that exists, or TD_ON_CPU */
    /* If not 0 the user asked for that device, so fail rather than use the CPU. */
    uint32_t gpu_required;
    const td_plugin_language_options *language;
} td_plugin_load_args;

typedef struct {
    uint32_t size;
    uint32_t input_count, output_count;
    /* They match their specs, and stay valid as long as the outputs must, so an output may point
     * into one. They may hold several requests, joined along the first dimension. */
    const td_tensor *const *inputs;
    /* Each comes with its declared type, rank and shape. The plug-in sets `data` and whatever the
     * spec left free. What they point to must last until the next `run` or `unload`. */
    td_tensor *const *outputs;
} td_plugin_run_args;

typedef struct {
    uint32_t size;        /* sizeof(td_plugin) */
    uint32_t abi_major;   /* TD_PLUGIN_ABI_MAJOR; any other is refused */
    const char *platform; /* shown in the model's metadata */
    /* Declares the inputs and outputs. On failure it leaves nothing to unload. */
    td_plugin_status (*load)(td_plugin_host *host, const td_plugin_load_args *args, void **model);
    /* It may be called more than once for a request, and again after it has failed. A language
     * model needs none. */
    td_plugin_status (*run)(void *model, const td_plugin_run_args *args);
    /* Optional. A worker that is killed does not call it. */
    void (*unload)(void *model);
} td_plugin;

/* The plug-in defines this. */
__attribute__((visibility("default"))) extern const td_plugin torchd_plugin;

#ifdef __cplusplus
}
#endif

#endif
