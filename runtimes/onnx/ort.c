#include "ort.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* That of ONNX Runtime 1.11. Every later release serves it too. */
enum { API_VERSION = 11 };

#define SLOT(index, entry) \
    { index, offsetof(ort_api, entry) }

static const struct {
    size_t index, offset;
} SLOTS[] = {
    SLOT(1, GetErrorCode),
    SLOT(2, GetErrorMessage),
    SLOT(3, CreateEnv),
    SLOT(6, DisableTelemetryEvents),
    SLOT(7, CreateSession),
    SLOT(9, Run),
    SLOT(10, CreateSessionOptions),
    SLOT(23, SetSessionGraphOptimizationLevel),
    SLOT(24, SetIntraOpNumThreads),
    SLOT(30, inputs.GetCount),
    SLOT(31, outputs.GetCount),
    SLOT(33, inputs.GetTypeInfo),
    SLOT(34, outputs.GetTypeInfo),
    SLOT(36, inputs.GetName),
    SLOT(37, outputs.GetName),
    SLOT(48, CreateTensorAsOrtValue),
    SLOT(49, CreateTensorWithDataAsOrtValue),
    SLOT(51, GetTensorMutableData),
    SLOT(52, FillStringTensor),
    SLOT(53, GetStringTensorDataLength),
    SLOT(54, GetStringTensorContent),
    SLOT(55, CastTypeInfoToTensorInfo),
    SLOT(56, GetOnnxTypeFromTypeInfo),
    SLOT(60, GetTensorElementType),
    SLOT(61, GetDimensionsCount),
    SLOT(62, GetDimensions),
    SLOT(63, GetSymbolicDimensions),
    SLOT(65, GetTensorTypeAndShape),
    SLOT(69, CreateCpuMemoryInfo),
    SLOT(76, AllocatorFree),
    SLOT(78, GetAllocatorWithDefaultOptions),
    SLOT(80, GetValue),
    SLOT(81, GetValueCount),
    SLOT(92, ReleaseEnv),
    SLOT(93, ReleaseStatus),
    SLOT(94, ReleaseMemoryInfo),
    SLOT(95, ReleaseSession),
    SLOT(96, ReleaseValue),
    SLOT(98, ReleaseTypeInfo),
    SLOT(99, ReleaseTensorTypeAndShapeInfo),
    SLOT(100, ReleaseSessionOptions),
    SLOT(104, CastTypeInfoToSequenceTypeInfo),
    SLOT(107, GetSequenceElementType),
    SLOT(130, AddSessionConfigEntry),
    SLOT(170, tensorrt.Append),
    SLOT(171, tensorrt.Create),
    SLOT(172, tensorrt.Update),
    SLOT(174, tensorrt.Release),
    SLOT(204, cuda.Append),
    SLOT(205, cuda.Create),
    SLOT(206, cuda.Update),
    SLOT(208, cuda.Release),
};

typedef struct {
    void *const *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} ort_base;

bool ort_open(ort_library *ort) {
    static const td_plugin_library LIBRARY = {.size = sizeof LIBRARY,
                                              .setting = "onnxruntime_library",
                                              .package = "onnxruntime",
                                              .folder = "onnxruntime/capi",
                                              .file = "libonnxruntime.so",
                                              .soname = "libonnxruntime.so.1"};
    /* pip's build reports to its maker unless this is set before it starts. */
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    void *library = ort->host->open_library(ort->host, &LIBRARY);
    if (!library) {
        ort->failure = TD_PLUGIN_UNSUPPORTED;
        return false;
    }
    ort->library = library;
    const ort_base *(*get_base)(void) = (const ort_base *(*)(void))dlsym(library, "OrtGetApiBase");
    if (!get_base)
        return ORT_FAIL(ort, TD_PLUGIN_FAILED, "that library is not ONNX Runtime: %s", dlerror());
    ort->api.version = get_base()->GetVersionString();
    void *const *table = get_base()->GetApi(API_VERSION);
    if (!table)
        return ORT_FAIL(ort, TD_PLUGIN_UNSUPPORTED,
                        "ONNX Runtime %s is too old; 1.%d is the oldest", ort->api.version,
                        API_VERSION);
    for (size_t i = 0; i < sizeof SLOTS / sizeof *SLOTS; i++)
        memcpy((char *)&ort->api + SLOTS[i].offset, &table[SLOTS[i].index], sizeof *table);
    return ORT_CALL(ort, GetAllocatorWithDefaultOptions, &ort->allocator);
}

bool ort_ok(ort_library *ort, ort_status *status) {
    if (!status) return true;
    td_plugin_host *host = ort->host;
    const char *message = ort->api.GetErrorMessage(status);
    /* It has no code for this. The first is its arena's wording, on any device. */
    bool no_memory = strstr(message, "Failed to allocate memory") || strstr(message, "bad_alloc");
    if (ort->loading)
        ort->failure = host->fail(host, no_memory ? TD_PLUGIN_OUT_OF_MEMORY : TD_PLUGIN_FAILED,
                                  "ONNX Runtime %s cannot load %s: %s", ort->api.version,
                                  ort->loading, message);
    else if (no_memory)
        ort->failure = host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "%s", message);
    else if (ort->api.GetErrorCode(status) == ORT_INVALID_ARGUMENT)
        ort->failure = host->fail(host, TD_PLUGIN_BAD_INPUT, "%s", message);
    else
        ort->failure = host->fail(host, TD_PLUGIN_CANNOT_RUN, "%s", message);
    ort->api.ReleaseStatus(status);
    return false;
}
