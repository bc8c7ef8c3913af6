#include "worker/job.h"

#include "tensor/npy.h"

typedef struct {
    const td_specs *specs;
    td_tensor *inputs;
    td_json_reader *reader;
    td_error *err;
} decoding;

static bool read_json_input(decoding *d, td_str name, const td_json *value) {
    td_tensor *t = td_inputs_claim(d->specs, d->inputs, name, d->err);
    return t && (td_json_read_nested(d->reader, value, t, d->err) ||
                 td_spec_blame(&d->specs->items[t - d->inputs], d->err));
}

static bool read_npy_input(decoding *d, td_str name, td_str file) {
    td_tensor *t = td_inputs_claim(d->specs, d->inputs, name, d->err);
    return t && (td_npy_read(file, t, d->reader->arena, d->err) ||
                 td_spec_blame(&d->specs->items[t - d->inputs], d->err));
}

static bool read_named_inputs(decoding *d, td_json object) {
    td_str name;
    for (td_json value; td_json_take_field(&object, &name, &value);)
        if (!read_json_input(d, name, &value)) return false;
    return true;
}

/* The content decides, not its type: curl calls everything a form. */
static bool read_part(decoding *d, const td_input *part, bool alone) {
    bool npy = td_npy_sniff(part->value);
    td_json root;
    if (!npy && !td_json_read(d->reader, part->value, &root, d->err)) {
        if (alone)
            td_error_prefix(d->err, "the body is neither JSON nor a .npy file: ");
        else
            td_error_prefix(
                d->err, "part '%.*s' is neither JSON nor a .npy file: ", TD_NAME_ARG(part->name));
        return td_specs_explain(d->specs, "inputs", d->err);
    }
    if (!npy && root.kind == TD_JSON_OBJECT) return read_named_inputs(d, root);
    if (alone && d->specs->count != 1) {
        td_fail(d->err, TD_INVALID, "expected a JSON object of named inputs, but got %s",
                npy ? "a .npy file" : td_json_kind_name(root.kind));
        return td_specs_explain(d->specs, "inputs", d->err);
    }
    td_str name = alone ? td_str_of(d->specs->items[0].name) : part->name;
    return npy ? read_npy_input(d, name, part->value) : read_json_input(d, name, &root);
}

/* One example may come without its batch dimension, and a lone number may stand for [1, 1]. */
static bool add_batch_dimension(const td_tensor_spec *spec, td_tensor *t) {
    if (spec->rank != t->rank + 1 && !(t->rank == 0 && spec->rank == 2)) return false;
    td_tensor batched = *t;
    batched.rank = spec->rank;
    int added = spec->rank - t->rank;
    for (int i = 0; i < spec->rank; i++) batched.shape[i] = i < added ? 1 : t->shape[i - added];
    if (!td_spec_fits(spec, &batched)) return false;
    *t = batched;
    return true;
}

static bool decode_prediction(decoding *d, const td_input *parts, size_t count, bool *unbatched) {
    for (size_t i = 0; i < count; i++) {
        bool alone = count == 1 && !td_specs_find(d->specs, parts[i].name);
        if (!read_part(d, &parts[i], alone)) return false;
    }
    if (!td_inputs_complete(d->specs, d->inputs, d->err)) return false;
    bool any_added = false, any_given = false;
    for (size_t i = 0; i < d->specs->count; i++) {
        const td_tensor_spec *spec = &d->specs->items[i];
        if (add_batch_dimension(spec, &d->inputs[i]))
            any_added = true;
        else if (!td_spec_check(spec, &d->inputs[i], d->err))
            return td_spec_blame(spec, d->err);
        else if (spec->rank > 0)
            any_given = true;
    }
    *unbatched = any_added && !any_given;
    return true;
}

bool td_job_split_body(const td_wire_request *request, const td_input *parts, td_str *json,
                       td_str *binary, td_error *err) {
    if (request->input_count != 1)
        return td_fail(err, TD_INVALID, "the request must have one body, but has %u",
                       request->input_count);
    td_str body = parts[0].value, json_length = {0};
    td_pair header;
    for (td_str block = request->headers; td_wire_take_pair(&block, &header);)
        if (td_str_is_i(header.name, TD_OIP_LENGTH_HEADER)) json_length = td_str_trim(header.value);
    int64_t json_bytes = (int64_t)body.len;
    if (json_length.ptr && (!td_str_to_int(json_length, &json_bytes) || json_bytes < 1 ||
                            (size_t)json_bytes > body.len))
        return td_fail(err, TD_INVALID,
                       TD_OIP_LENGTH_HEADER " must be the length of the JSON that starts the body, "
                                            "from 1 to %zu, but is '%.*s'",
                       body.len, TD_NAME_ARG(json_length));
    *json = (td_str){body.ptr, (size_t)json_bytes};
    *binary = (td_str){body.ptr + json->len, body.len - json->len};
    return true;
}

bool td_job_decode(td_job *job, const td_wire_request *request, const td_input *parts,
                   const td_signature *signature, td_json_reader *reader, td_error *err) {
    td_pair header;
    for (td_str block = request->headers; td_wire_take_pair(&block, &header);) {
        if (td_str_is_i(header.name, "Content-Encoding") && header.value.len &&
            !td_str_is_i(td_str_trim(header.value), "identity"))
            return td_fail(err, TD_INVALID,
                           "Content-Encoding '%.*s' is not supported; send the body uncompressed",
                           TD_NAME_ARG(header.value));
    }

    size_t input_count = signature->inputs.count;
    job->kind = request->kind == TD_KIND_OIP ? TD_KIND_OIP : TD_KIND_PREDICT;
    job->inputs = td_arena_alloc(reader->arena, input_count * sizeof(td_tensor));
    for (size_t i = 0; i < input_count; i++) job->inputs[i].data = NULL;
    if (job->kind == TD_KIND_PREDICT) {
        decoding d = {&signature->inputs, job->inputs, reader, err};
        return decode_prediction(&d, parts, request->input_count, &job->unbatched);
    }
    td_str json = {0}, binary = {0};
    return td_job_split_body(request, parts, &json, &binary, err) &&
           td_oip_read(reader, signature, json, binary, job->inputs, &job->oip, err);
}
