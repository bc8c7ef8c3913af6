/* The interface between torchd's native worker and a plug-in that runs a model.
 *
 * A plug-in is a shared library that exports one symbol, `torchd_plugin`, and links to nothing of
 * torchd's. The worker decodes requests, checks them against what the plug-in declared, joins them
 * into batches and encodes the answers; the plug-in turns tensors into tensors.
 *
 * Growth: a struct starts with its `size` as its maker compiled it. Within one major version fields
 * are only appended, and neither side touches a field past `size`. Structs cross by pointer and
 * never as arrays, so each can grow. td_plugin_bytes alone is fixed.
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
    /* In `run` only: memory that the host frees once it has read the outputs. It is aligned for any
     * type, not zeroed, and never NULL: the worker ends if there is none. */
    void *(*allocate)(td_plugin_host *host, size_t bytes);
    /* In `load` only: this model's rows affect each other, so requests must not be joined. */
    void (*forbid_joining)(td_plugin_host *host, const char *why);
};

typedef struct {
    uint32_t size;
    const char *model_name;
    const char *model_version;
    const char *model_dir;   /* absolute; also the working folder */
    const char *model_file;  /* "" if the model names none */
    const char *config_json; /* the model's YAML file, as JSON */
    uint32_t threads;        /* this worker's share of the CPUs, at least 1 */
    td_plugin_level log_level;
    uint32_t batch_size; /* the most requests in one run */
    uint32_t reserved;   /* once padding, which `size` cannot tell from a field */
    int32_t gpu_id;      /* a CUDA device that exists, or TD_ON_CPU */
    /* If not 0 the user asked for that device, so fail rather than use the CPU. */
    uint32_t gpu_required;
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
    /* It may be called more than once for a request, and again after it has failed. */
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
