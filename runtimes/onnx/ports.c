#include "ports.h"

#include <stdlib.h>
#include <string.h>

#include "values.h"

typedef struct {
    const char *what;
    const ort_side *calls;
    bool maps_allowed;
    void (*declare)(td_plugin_host *host, const td_tensor_spec *spec);
} side;

/* The spec borrows its dimensions' names from `type`. */
static bool describe_tensor(ort_library *ort, const ort_type *type, td_tensor_spec *spec) {
    const ort_tensor_type *tensor_type;
    td_tensor t;
    if (!ORT_CALL(ort, CastTypeInfoToTensorInfo, type, &tensor_type) ||
        !onnx_read_type(ort, tensor_type, spec->name, &t) ||
        !ORT_CALL(ort, GetSymbolicDimensions, tensor_type, spec->dimension_names, (size_t)t.rank))
        return false;
    spec->dtype = t.dtype;
    /* The API shows a scalar and a tensor of unknown rank alike. */
    spec->rank = t.rank ? t.rank : TD_ANY_RANK;
    for (int i = 0; i < t.rank; i++) {
        spec->shape[i] = t.shape[i] < 0 ? TD_ANY_SIZE : t.shape[i];
        /* ONNX's tools number the dimensions that they know nothing about. */
        const char *name = spec->dimension_names[i];
        if (name && strncmp(name, "unk__", strlen("unk__")) == 0) spec->dimension_names[i] = NULL;
    }
    return true;
}

static bool holds_maps(ort_library *ort, const ort_type *type, bool *maps) {
    const ort_sequence_type *sequence;
    ort_type *element = NULL;
    int kind = 0;
    bool ok = ORT_CALL(ort, CastTypeInfoToSequenceTypeInfo, type, &sequence) &&
              ORT_CALL(ort, GetSequenceElementType, sequence, &element) &&
              ORT_CALL(ort, GetOnnxTypeFromTypeInfo, element, &kind);
    ort->api.ReleaseTypeInfo(element);
    *maps = kind == ORT_MAP;
    return ok;
}

static bool declare_port(ort_library *ort, const side *s, const ort_type *type, const char *name,
                         bool *maps) {
    td_tensor_spec spec = {.size = sizeof spec, .name = name};
    int kind;
    if (!ORT_CALL(ort, GetOnnxTypeFromTypeInfo, type, &kind)) return false;
    if (kind == ORT_SEQUENCE && s->maps_allowed && !holds_maps(ort, type, maps)) return false;
    if (*maps) {
        spec.dtype = TD_FP32;
        spec.rank = 2;
        spec.shape[0] = spec.shape[1] = TD_ANY_SIZE;
    } else if (kind != ORT_TENSOR) {
        return ORT_FAIL(ort, TD_PLUGIN_UNSUPPORTED,
                        "%s '%s' is not a tensor; serve this model with a Python handler", s->what,
                        name);
    } else if (!describe_tensor(ort, type, &spec)) {
        return false;
    }
    s->declare(ort->host, &spec);
    return true;
}

static bool declare_ports(ort_library *ort, const ort_session *session, const side *s,
                          onnx_ports *ports) {
    size_t count;
    if (!ort_ok(ort, s->calls->GetCount(session, &count))) return false;
    ports->names = calloc(count + 1, sizeof(char *));
    ports->values = calloc(count + 1, sizeof(ort_value *));
    ports->are_maps = calloc(count + 1, sizeof(bool));
    if (!ports->names || !ports->values || !ports->are_maps)
        return ORT_FAIL(ort, TD_PLUGIN_OUT_OF_MEMORY, "no memory for %zu %ss", count, s->what);
    ports->count = count;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ort_type *type = NULL;
        ok = ort_ok(ort, s->calls->GetName(session, i, ort->allocator, &ports->names[i])) &&
             ort_ok(ort, s->calls->GetTypeInfo(session, i, &type)) &&
             declare_port(ort, s, type, ports->names[i], &ports->are_maps[i]);
        ort->api.ReleaseTypeInfo(type);
    }
    return ok;
}

bool onnx_declare_inputs(ort_library *ort, const ort_session *session, onnx_ports *ports) {
    side inputs = {"input", &ort->api.inputs, false, ort->host->declare_input};
    return declare_ports(ort, session, &inputs, ports);
}

bool onnx_declare_outputs(ort_library *ort, const ort_session *session, onnx_ports *ports) {
    side outputs = {"output", &ort->api.outputs, true, ort->host->declare_output};
    return declare_ports(ort, session, &outputs, ports);
}

void onnx_ports_release_values(ort_library *ort, onnx_ports *ports) {
    for (size_t i = 0; i < ports->count; i++) {
        ort->api.ReleaseValue(ports->values[i]);
        ports->values[i] = NULL;
    }
}

void onnx_ports_fini(ort_library *ort, onnx_ports *ports) {
    onnx_ports_release_values(ort, ports);
    for (size_t i = 0; i < ports->count; i++)
        if (ports->names[i]) ORT_CALL(ort, AllocatorFree, ort->allocator, ports->names[i]);
    free(ports->names);
    free(ports->values);
    free(ports->are_maps);
}
