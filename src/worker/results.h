/* A batch's results, encoded straight into the frame that carries them. */
#pragma once

#include "worker/pipeline.h"
#include "worker/uplink.h"

/* Set the first four; the rest starts as zeros. */
typedef struct {
    td_uplink *uplink;
    const td_worker_config *config;
    const td_signature *signature;
    const td_pipeline *pipeline;
    uint64_t batch_id, started_us;
    size_t frame_mark;
    uint32_t count;
    td_buf json, headers; /* scratch for binary answers */
} td_results;

void td_results_fini(td_results *results);

void td_results_begin(td_results *results, uint64_t batch_id);
/* `outputs` are this job's alone. An answer that cannot be sent becomes an error. */
void td_results_answer(td_results *results, const td_job *job, const td_tensor *outputs);
void td_results_fail(td_results *results, uint32_t index, const td_error *err);
/* For a job that could not be decoded. */
void td_results_refuse(td_results *results, const td_job *job, const td_error *err);
void td_results_send(td_results *results);

td_outcome td_outcome_of(const td_error *err);
bool td_answer_fits(const td_writer *body, td_error *err);
/* Those of an answer whose JSON has binary data after it. */
void td_put_binary_headers(td_buf *block, size_t json_bytes);
