/* One request of a batch, decoded into tensors that fit the model. */
#pragma once

#include "tensor/oip.h"
#include "wire/wire.h"

typedef struct {
    uint32_t index; /* its place in the batch */
    td_request_kind kind;
    td_tensor *inputs;  /* in the signature's order */
    bool unbatched;     /* a prediction that came without the batch dimension */
    bool foreign;       /* it could not be decoded, but a Python worker might read it */
    bool wrapped;       /* its input came as a file in a tensor: see wrapped.h */
    size_t instances;   /* how many it came as, or 0: see instances.h */
    td_oip_request oip; /* with TD_KIND_OIP */
} td_job;

/* The job lives in the reader's arena, and may point into `parts`, whose values need
 * TD_JSON_PADDING readable bytes after them. Every failure is the request's fault. */
bool td_job_decode(td_job *job, const td_wire_request *request, const td_input *parts,
                   const td_signature *signature, td_json_reader *reader, td_error *err);

/* The two parts of a request of the Open Inference Protocol. */
bool td_job_split_body(const td_wire_request *request, const td_input *parts, td_str *json,
                       td_str *binary, td_error *err);
