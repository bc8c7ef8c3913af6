/* A session's inputs or outputs, read from the model and declared to the host. */
#pragma once

#include "ort.h"

/* Arrays of `count`, as Run takes them. All zeros is none. */
typedef struct {
    size_t count;
    char **names;
    ort_value **values; /* of the current run */
    bool *are_maps;     /* a sequence of maps, not a tensor */
} onnx_ports;

/* Both leave something to finish, even after a failure. */
bool onnx_declare_inputs(ort_library *ort, const ort_session *session, onnx_ports *ports);
bool onnx_declare_outputs(ort_library *ort, const ort_session *session, onnx_ports *ports);

void onnx_ports_release_values(ort_library *ort, onnx_ports *ports);
void onnx_ports_fini(ort_library *ort, onnx_ports *ports);
