/* The YAML's `postprocess`: how a classifier's scores, along their last dimension, become JSON. */
#pragma once

#include "tensor/signature.h"
#include "tensor/writer.h"
#include "worker/config.h"

/* All zeros may be given to `_fini`. */
typedef struct {
    bool softmax, argmax;
    size_t top_k;               /* or 0 */
    bool like_python, indented; /* the text is that of json.dumps of a dict */
    const char *output_name;    /* or NULL */
    size_t output;              /* its place */
    const char *labels_path;
    json_t *labels; /* or NULL */
} td_postprocess;

bool td_postprocess_read(td_postprocess *p, const td_worker_config *config, td_error *err);
/* What TorchServe's image_classifier does. */
bool td_postprocess_classifier(td_postprocess *p, bool indented, td_error *err);
void td_postprocess_fini(td_postprocess *p);
bool td_postprocess_bind(td_postprocess *p, const td_specs *outputs, td_error *err);

/* `given` is the output at `p->output`. With `unbatched` the answer loses its first dimension.
 * Every failure is the model's fault. */
bool td_postprocess_write(const td_postprocess *p, const td_tensor *given, bool unbatched,
                          td_writer *w, td_error *err);
