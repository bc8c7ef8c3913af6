#include "worker/results.h"

#include "base/clock.h"
#include "tensor/json_write.h"
#include "worker/instances.h"
#include "worker/wrapped.h"

/* Results that have grown past this go ahead in a PARTIAL frame, so no frame nears its limit. */
enum { MAX_WAITING_BYTES = 64 << 20 };

void td_results_fini(td_results *results) {
    td_buf_fini(&results->json);
    td_buf_fini(&results->headers);
}

static void begin_frame(td_results *results) {
    td_buf *out = &results->uplink->out;
    results->count = 0;
    results->frame_mark = td_frame_begin(out, TD_FRAME_RESULTS, results->batch_id);
    td_buf_add(out, (uint32_t[2]){0}, sizeof(uint32_t[2]));
}

/* The frame's type and counts are known only now, so its start is written a second time. */
static void send_frame(td_results *results, td_frame_type type) {
    td_buf *out = &results->uplink->out;
    size_t end = out->len;
    uint64_t busy_us = td_now_us() - results->started_us;
    out->len = results->frame_mark;
    td_frame_begin(out, type, results->batch_id);
    td_wire_put_u32(out, results->count);
    td_wire_put_u32(out, (uint32_t)TD_MIN(busy_us, UINT32_MAX));
    out->len = end;
    td_frame_end(out, results->frame_mark);
    td_uplink_flush(results->uplink);
}

void td_results_begin(td_results *results, uint64_t batch_id) {
    results->batch_id = batch_id;
    results->started_us = td_now_us();
    begin_frame(results);
}

void td_results_send(td_results *results) {
    send_frame(results, TD_FRAME_RESULTS);
}

/* A record is written with an empty body, which then grows in place. */
typedef struct {
    size_t length_at;
    td_writer body;
} record;

static record begin_record(td_results *results, uint32_t index, td_outcome outcome,
                           td_str headers) {
    td_buf *out = &results->uplink->out;
    uint32_t status = outcome == TD_OUTCOME_OK ? 200 : 0;
    td_wire_put_result(out, &(td_wire_result){index, outcome, status, headers, {0}});
    /* The body's length is the last field before the headers. */
    return (record){out->len - headers.len - sizeof(uint32_t),
                    td_writer_on(out, results->config->max_response_bytes)};
}

static void end_record(td_results *results, const record *r) {
    td_buf *out = &results->uplink->out;
    uint32_t body_bytes = (uint32_t)td_writer_bytes(&r->body);
    memcpy(out->ptr + r->length_at, &body_bytes, sizeof body_bytes);
    results->count++;
    if (out->len <= MAX_WAITING_BYTES) return;
    send_frame(results, TD_FRAME_PARTIAL);
    begin_frame(results);
}

static void write_message(td_results *results, uint32_t index, td_outcome outcome,
                          const td_error *err) {
    record r = begin_record(results, index, outcome, TD_STR(""));
    td_buf_add_utf8(r.body.buf, td_str_of(err->message));
    end_record(results, &r);
}

td_outcome td_outcome_of(const td_error *err) {
    static const td_outcome OUTCOMES[TD_CODE_COUNT] = {
        [TD_INVALID] = TD_OUTCOME_BAD_INPUT,
        [TD_TOO_LARGE] = TD_OUTCOME_TOO_LARGE,
        [TD_OUT_OF_MEMORY] = TD_OUTCOME_OUT_OF_MEMORY,
    };
    return OUTCOMES[err->code] ? OUTCOMES[err->code] : TD_OUTCOME_FAILED;
}

void td_results_fail(td_results *results, uint32_t index, const td_error *err) {
    write_message(results, index, td_outcome_of(err), err);
}

void td_results_refuse(td_results *results, const td_job *job, const td_error *err) {
    if (job->foreign)
        write_message(results, job->index, TD_OUTCOME_UNSUPPORTED, err);
    else
        td_results_fail(results, job->index, err);
}

static record begin_json(td_results *results, const td_job *job) {
    return begin_record(results, job->index, TD_OUTCOME_OK, TD_JSON_HEADERS);
}

/* Whoever left out the batch dimension gets none back, but a whole answer stays an array. */
static void write_predicted(td_writer *w, const td_signature *signature, const td_job *job,
                            size_t index, td_tensor t) {
    int lowest_rank = signature->outputs.count == 1 || t.keys ? 1 : 0;
    if (job->unbatched && t.rank > lowest_rank && t.shape[0] == 1 &&
        td_signature_has_rows(signature, &signature->outputs.items[index]))
        t = td_tensor_row(&t, 0);
    td_json_write_nested(w, &t);
}

static record write_prediction(td_results *results, const td_job *job, const td_tensor *outputs) {
    const td_specs *specs = &results->signature->outputs;
    record r = begin_json(results, job);
    for (size_t i = 0; i < specs->count; i++) {
        if (specs->count > 1) {
            td_writer_char(&r.body, i ? ',' : '{');
            td_json_write_string(&r.body, td_str_of(specs->items[i].name));
            td_writer_char(&r.body, ':');
        }
        write_predicted(&r.body, results->signature, job, i, outputs[i]);
    }
    if (specs->count > 1) td_writer_char(&r.body, '}');
    return r;
}

void td_put_binary_headers(td_buf *block, size_t json_bytes) {
    char length[TD_JSON_NUMBER_BYTES];
    char *end = td_json_print_unsigned(length, json_bytes);
    td_wire_put_pair(block, TD_STR("Content-Type"), TD_STR("application/octet-stream"));
    td_wire_put_pair(block, TD_STR(TD_OIP_LENGTH_HEADER), (td_str){length, (size_t)(end - length)});
}

static record write_inference(td_results *results, const td_job *job, const td_specs *specs,
                              const td_tensor *outputs) {
    td_oip_response response = {td_str_of(results->config->model_name),
                                td_str_of(results->config->model_version), &job->oip, specs,
                                outputs};
    if (!job->oip.any_binary) {
        record r = begin_json(results, job);
        td_oip_write_json(&r.body, &response);
        return r;
    }
    /* A header gives the JSON's length, so here the JSON is made first, and apart. */
    results->json.len = results->headers.len = 0;
    td_writer json = td_writer_on(&results->json, results->config->max_response_bytes);
    td_oip_write_json(&json, &response);
    td_put_binary_headers(&results->headers, results->json.len);
    record r = begin_record(results, job->index, TD_OUTCOME_OK, td_buf_str(&results->headers));
    r.body.dropped = json.dropped;
    td_writer_add(&r.body, results->json.ptr, results->json.len);
    td_oip_write_binary(&r.body, &response);
    return r;
}

static bool check_texts(const td_specs *specs, const td_job *job, const td_tensor *outputs,
                        td_error *err) {
    bool oip = job->kind == TD_KIND_OIP;
    for (size_t i = 0; i < (oip ? job->oip.output_count : specs->count); i++) {
        td_oip_output wanted = oip ? job->oip.outputs[i] : (td_oip_output){i, false};
        if (!wanted.binary && !td_json_can_write(&outputs[wanted.index]))
            return td_fail(err, TD_MODEL_FAILED,
                           "output '%s' is not UTF-8, so JSON cannot carry it; ask "
                           "/v2/models/NAME/infer for it as binary data",
                           specs->items[wanted.index].name);
    }
    return true;
}

bool td_answer_fits(const td_writer *body, td_error *err) {
    return td_writer_bytes(body) <= body->limit ||
           td_fail(err, TD_TOO_LARGE, "the answer is %zu bytes, and max_response_size allows %zu",
                   td_writer_bytes(body), body->limit);
}

static bool end_answer(td_results *results, const record *r, td_error *err) {
    if (!td_answer_fits(&r->body, err)) return false;
    end_record(results, r);
    return true;
}

static bool write_tensors(td_results *results, const td_job *job, const td_specs *specs,
                          const td_tensor *outputs, td_error *err) {
    if (!check_texts(specs, job, outputs, err)) return false;
    record r = job->kind == TD_KIND_OIP ? write_inference(results, job, specs, outputs)
                                        : write_prediction(results, job, outputs);
    return end_answer(results, &r, err);
}

static bool write_wrapped(td_results *results, const td_job *job, const td_tensor *outputs,
                          td_error *err) {
    td_buf body = {0};
    td_writer w = td_writer_on(&body, results->config->max_response_bytes);
    bool ok =
        td_pipeline_write(results->pipeline, job, outputs, &w, err) && td_answer_fits(&w, err);
    td_plugin_bytes element = {td_buf_str(&body).ptr, body.len};
    td_tensor answer = td_wrapped_answer(&element);
    ok = ok && write_tensors(results, job, &td_wrapped_bytes, &answer, err);
    td_buf_fini(&body);
    return ok;
}

static bool write_instances(td_results *results, const td_job *job, const td_tensor *outputs,
                            td_error *err) {
    const td_postprocess *post = results->pipeline->post;
    if (!post && !check_texts(&results->signature->outputs, job, outputs, err)) return false;
    record r = begin_json(results, job);
    return td_instances_write(job, results->signature, post, outputs, &r.body, err) &&
           end_answer(results, &r, err);
}

static bool write_answer(td_results *results, const td_job *job, const td_tensor *outputs,
                         td_error *err) {
    const td_pipeline *pipeline = results->pipeline;
    if (job->instances) return write_instances(results, job, outputs, err);
    if (!td_pipeline_answers(pipeline, job))
        return write_tensors(results, job, &results->signature->outputs, outputs, err);
    if (job->wrapped) return write_wrapped(results, job, outputs, err);
    record r = begin_record(results, job->index, TD_OUTCOME_OK, pipeline->headers);
    return td_pipeline_write(pipeline, job, outputs, &r.body, err) && end_answer(results, &r, err);
}

void td_results_answer(td_results *results, const td_job *job, const td_tensor *outputs) {
    size_t start = results->uplink->out.len;
    td_error err;
    if (write_answer(results, job, outputs, &err)) return;
    results->uplink->out.len = start;
    td_results_fail(results, job->index, &err);
}
