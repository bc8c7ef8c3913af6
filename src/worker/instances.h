/* The row format of TensorFlow Serving, which KServe's first protocol and Vertex AI use too:
 * {"instances": [...]} in, and {"predictions": [...]} out. A request's instances are stacked along
 * the first dimension and run as one job, and each gets its row of the outputs. */
#pragma once

#include "worker/job.h"
#include "worker/postprocess.h"
#include "worker/preprocess.h"

#define TD_PREDICTIONS_START "{\"predictions\":["

/* False if `body` is of another sort, or gives the model's input called "instances". */
bool td_instances_find(td_json *list, td_str body, const td_specs *inputs, td_json_reader *reader);
/* The value of an object with one field, under any name, unless it is {"b64": text}. */
td_json td_instance_unwrap(td_json instance);
/* Its base64, which the image decoders read themselves; `ptr` is NULL if it holds no text. */
td_str td_instance_image(td_json instance);

/* As td_job_decode. `pre` and `post` may be NULL. */
bool td_instances_read(td_job *job, const td_json *list, const td_specs *inputs,
                       const td_preprocess *pre, td_json_reader *reader, td_error *err);
bool td_instances_write(const td_job *job, const td_signature *signature,
                        const td_postprocess *post, const td_tensor *outputs, td_writer *w,
                        td_error *err);
