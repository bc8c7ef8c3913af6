/* The entries of ONNX Runtime's C API that we call, so that building needs no ONNX Runtime.
 * The API is a table of functions that grows only at its end; ort.c has each one's place in it. */
#pragma once

#include <stdbool.h>
#include <torchd/plugin.h>

typedef struct ort_allocator ort_allocator;
typedef struct ort_env ort_env;
typedef struct ort_memory ort_memory;
typedef struct ort_options ort_options;
typedef struct ort_provider_options ort_provider_options;
typedef struct ort_sequence_type ort_sequence_type;
typedef struct ort_session ort_session;
typedef struct ort_status ort_status; /* NULL is success */
typedef struct ort_tensor_type ort_tensor_type;
typedef struct ort_type ort_type;
typedef struct ort_value ort_value;

enum { ORT_INVALID_ARGUMENT = 2 };
enum { ORT_LOG_WARNING = 2, ORT_LOG_FATAL = 4 };
enum { ORT_OPTIMIZE_ALL = 99 };
enum { ORT_TENSOR = 1, ORT_SEQUENCE, ORT_MAP };

/* Inputs and outputs are described by the same three calls. */
typedef struct {
    ort_status *(*GetCount)(const ort_session *, size_t *);
    ort_status *(*GetTypeInfo)(const ort_session *, size_t, ort_type **);
    ort_status *(*GetName)(const ort_session *, size_t, ort_allocator *, char **);
} ort_side;

/* Likewise the two providers for GPUs. */
typedef struct {
    ort_status *(*Create)(ort_provider_options **);
    ort_status *(*Update)(ort_provider_options *, const char *const *keys,
                          const char *const *values, size_t count);
    ort_status *(*Append)(ort_options *, const ort_provider_options *);
    void (*Release)(ort_provider_options *);
} ort_provider;

typedef struct {
    const char *version;

    int (*GetErrorCode)(const ort_status *);
    const char *(*GetErrorMessage)(const ort_status *);
    ort_status *(*CreateEnv)(int log_level, const char *name, ort_env **);
    ort_status *(*DisableTelemetryEvents)(const ort_env *);
    ort_status *(*CreateCpuMemoryInfo)(int allocator_type, int memory_type, ort_memory **);
    ort_status *(*GetAllocatorWithDefaultOptions)(ort_allocator **);
    ort_status *(*AllocatorFree)(ort_allocator *, void *);

    ort_status *(*CreateSessionOptions)(ort_options **);
    ort_status *(*SetSessionGraphOptimizationLevel)(ort_options *, int);
    ort_status *(*SetIntraOpNumThreads)(ort_options *, int);
    ort_status *(*AddSessionConfigEntry)(ort_options *, const char *key, const char *value);
    ort_provider cuda, tensorrt;
    ort_status *(*CreateSession)(const ort_env *, const char *, const ort_options *,
                                 ort_session **);
    ort_status *(*Run)(ort_session *, const void *run_options, char *const *input_names,
                       ort_value *const *inputs, size_t input_count, char *const *output_names,
                       size_t output_count, ort_value **outputs);

    ort_side inputs, outputs;
    ort_status *(*GetOnnxTypeFromTypeInfo)(const ort_type *, int *);
    ort_status *(*CastTypeInfoToTensorInfo)(const ort_type *, const ort_tensor_type **);
    ort_status *(*CastTypeInfoToSequenceTypeInfo)(const ort_type *, const ort_sequence_type **);
    ort_status *(*GetSequenceElementType)(const ort_sequence_type *, ort_type **);
    ort_status *(*GetTensorElementType)(const ort_tensor_type *, int *);
    ort_status *(*GetDimensionsCount)(const ort_tensor_type *, size_t *);
    ort_status *(*GetDimensions)(const ort_tensor_type *, int64_t *, size_t);
    ort_status *(*GetSymbolicDimensions)(const ort_tensor_type *, const char **, size_t);

    ort_status *(*CreateTensorAsOrtValue)(ort_allocator *, const int64_t *shape, size_t rank,
                                          int type, ort_value **);
    ort_status *(*CreateTensorWithDataAsOrtValue)(const ort_memory *, const void *data,
                                                  size_t bytes, const int64_t *shape, size_t rank,
                                                  int type, ort_value **);
    ort_status *(*FillStringTensor)(ort_value *, const char *const *, size_t count);
    ort_status *(*GetTensorTypeAndShape)(const ort_value *, ort_tensor_type **);
    ort_status *(*GetTensorMutableData)(ort_value *, const void **);
    ort_status *(*GetStringTensorDataLength)(const ort_value *, size_t *);
    ort_status *(*GetStringTensorContent)(const ort_value *, void *, size_t bytes, size_t *offsets,
                                          size_t count);
    ort_status *(*GetValueCount)(const ort_value *, size_t *);
    ort_status *(*GetValue)(const ort_value *, int index, ort_allocator *, ort_value **);

    /* Each accepts NULL. */
    void (*ReleaseEnv)(ort_env *);
    void (*ReleaseStatus)(ort_status *);
    void (*ReleaseMemoryInfo)(ort_memory *);
    void (*ReleaseSession)(ort_session *);
    void (*ReleaseValue)(ort_value *);
    void (*ReleaseTypeInfo)(ort_type *);
    void (*ReleaseTensorTypeAndShapeInfo)(ort_tensor_type *);
    void (*ReleaseSessionOptions)(ort_options *);
} ort_api;

/* The library, and where its failures go. */
typedef struct {
    void *library;
    ort_api api;
    td_plugin_host *host;
    ort_allocator *allocator;
    td_plugin_status failure; /* of the last call that returned false */
    const char *loading;      /* the model's file until it is loaded, for messages */
} ort_library;

/* Here and in the other files, a function that returns false has given the host its message. */
bool ort_open(ort_library *ort);
/* Whether a call succeeded. It releases the status. */
bool ort_ok(ort_library *ort, ort_status *status);
#define ORT_CALL(ort, entry, ...) ort_ok(ort, (ort)->api.entry(__VA_ARGS__))
#define ORT_FAIL(ort, status, ...) \
    ((ort)->failure = (ort)->host->fail((ort)->host, status, __VA_ARGS__), false)
