/* What stands in for handler code around a prediction: the YAML's `preprocess` and `postprocess`,
 * or a preset, which takes requests and answers as one of TorchServe's handlers does. Requests of
 * the Open Inference Protocol pass by, as tensors, unless they wrap a file. */
#pragma once

#include "worker/host.h"
#include "worker/job.h"
#include "worker/postprocess.h"
#include "worker/preprocess.h"

#define TD_JSON_HEADERS TD_STR("Content-Type\0application/json\0")

typedef enum {
    TD_PRESET_NONE,
    TD_PRESET_IMAGE_CLASSIFIER,
    TD_PRESET_TORCHSCRIPT, /* of the C++ backend: a saved tensor in, and one out */
    TD_PRESET_MNIST,       /* the same, but the answer is the output's argmax */
    /* Its language models: a prompt in, and text out. */
    TD_PRESET_BABY_LLAMA,
    TD_PRESET_LLAMA,
    TD_PRESET_LLAMA_CPP,
} td_preset;

/* All zeros is a pipeline with no steps. */
typedef struct {
    td_preset preset;
    td_preprocess *pre;   /* or NULL */
    td_postprocess *post; /* or NULL */
    td_str headers;       /* of its answers */
} td_pipeline;

/* Before the model is loaded, so that a slip in the YAML shows at once. Finish it either way. */
bool td_pipeline_init(td_pipeline *p, const td_worker_config *config, td_error *err);
/* After. */
bool td_pipeline_bind(td_pipeline *p, td_worker_host *host, td_error *err);
void td_pipeline_fini(td_pipeline *p);

/* If so, the model has one input. */
static inline bool td_pipeline_decodes(const td_pipeline *p) {
    return p->pre || p->preset;
}

/* As td_job_decode, but it may also run out of memory, or set the job's `foreign`. */
bool td_pipeline_decode(const td_pipeline *p, td_job *job, const td_wire_request *request,
                        const td_input *parts, const td_signature *signature,
                        td_json_reader *reader, td_error *err);

static inline bool td_pipeline_answers(const td_pipeline *p, const td_job *job) {
    return (p->post || p->preset) && (job->kind == TD_KIND_PREDICT || job->wrapped);
}

/* The answer's body, if the pipeline answers. */
bool td_pipeline_write(const td_pipeline *p, const td_job *job, const td_tensor *outputs,
                       td_writer *w, td_error *err);
