/* Puts a session on a GPU, through the CUDA provider or TensorRT's, as the YAML's `onnx` says. */
#pragma once

#include "ort.h"

/* It leaves the session on the CPU only if nobody asked for the GPU. */
bool onnx_add_providers(ort_library *ort, ort_options *options, const td_plugin_load_args *args);
