/* What ONNX Runtime's API does not tell about a model, read from its file. */
#pragma once

#include <stdbool.h>

/* Whether it quantises its activations as it runs. Each such operator takes one scale from its
 * whole input, so one request's values would change the answers of those joined with it. */
bool onnx_quantizes_dynamically(const char *path);
/* Whether it is the few lines of text that Git leaves in place of a large file. */
bool onnx_is_lfs_pointer(const char *path);
