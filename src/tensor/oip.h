/* The Open Inference Protocol's inference request and response, with its binary extension: a JSON
 * document, then the bytes of the tensors that it gives a `binary_data_size`. */
#pragma once

#include "base/protocol.h"
#include "tensor/json_read.h"
#include "tensor/signature.h"
#include "tensor/writer.h"

typedef struct {
    size_t index; /* among the signature's outputs */
    bool binary;
} td_oip_output;

/* What a request asks of its answer. It lives in the reader's arena. */
typedef struct {
    td_str id; /* `ptr` is NULL if there is none */
    td_oip_output *outputs;
    size_t output_count;
    bool any_binary;
} td_oip_request;

/* Fills `inputs` (see td_inputs_claim), which may then point into `binary`. */
bool td_oip_read(td_json_reader *reader, const td_signature *signature, td_str json, td_str binary,
                 td_tensor *inputs, td_oip_request *request, td_error *err);

/* The name of the request's input, in the reader's arena, if it has just one and that is BYTES;
 * else NULL. */
const char *td_oip_lone_bytes_input(td_json_reader *reader, td_str json);

typedef struct {
    td_str model_name, model_version;
    const td_oip_request *request;
    const td_specs *specs;
    const td_tensor *outputs; /* all of the model's */
} td_oip_response;

void td_oip_write_json(td_writer *w, const td_oip_response *response);
void td_oip_write_binary(td_writer *w, const td_oip_response *response);
/* The `platform`, `inputs` and `outputs` of the model's metadata, as one object. */
void td_oip_write_metadata(td_writer *w, td_str platform, const td_signature *signature);
