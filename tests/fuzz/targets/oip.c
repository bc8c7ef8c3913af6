/* The Open Inference Protocol's tensor headers, and the binary data after them. */
#include "tensor/oip.h"

#include "tensor/json_write.h"
#include "tensors.h"

enum { MOST_INPUTS = 2 };

/* The model gives back its inputs: x, and perhaps a matrix y. */
static td_signature signature_of(td_dtype dtype, unsigned form) {
    td_signature signature = {0};
    const td_tensor_spec specs[MOST_INPUTS] = {
        {.name = "x", .dtype = dtype, .rank = form & 2 ? 1 : TD_ANY_RANK, .shape = {TD_ANY_SIZE}},
        {.name = "y", .dtype = TD_ANY_TYPE, .rank = 2, .shape = {TD_ANY_SIZE, 2}},
    };
    td_error err;
    for (unsigned i = 0; i <= (form & 1); i++)
        CHECK(td_specs_add(&signature.inputs, &specs[i], &err) &&
              td_specs_add(&signature.outputs, &specs[i], &err));
    return signature;
}

/* An answer is a request, once its outputs are called inputs. */
static void check_round_trip(const td_signature *signature, const td_tensor *tensors, bool binary) {
    size_t count = signature->inputs.count;
    td_oip_output all[MOST_INPUTS] = {{0, binary}, {1, binary}};
    td_oip_request request = {.outputs = all, .output_count = count, .any_binary = binary};
    td_oip_response response = {TD_STR("m"), TD_STR("1"), &request, &signature->outputs, tensors};
    td_buf out = {0};
    td_writer w = td_writer_on(&out, SIZE_MAX);
    td_oip_write_json(&w, &response);
    char *key = strstr(td_buf_cstr(&out), "\"outputs\"");
    CHECK(key);
    key[0] = ' ', key[1] = '"', key[2] = 'i', key[3] = 'n';
    td_str json = fuzz_copy(td_buf_str(&out), TD_JSON_PADDING);
    out.len = 0;
    td_oip_write_binary(&w, &response);

    td_json_reader reader = fuzz_json_reader();
    td_tensor again[MOST_INPUTS] = {0};
    td_error err;
    CHECK(td_oip_read(&reader, signature, json, td_buf_str(&out), again, &request, &err));
    for (size_t i = 0; i < count; i++) /* JSON has only one NaN */
        CHECK(td_tensor_equal(&tensors[i], &again[i]) ||
              (!binary && td_tensor_close(&tensors[i], &again[i])));
    td_buf_fini(&out);
}

static bool request(td_str in, td_error *err) {
    td_dtype dtype = fuzz_dtype(&in);
    td_signature signature = signature_of(dtype, fuzz_byte(&in));
    td_str json = fuzz_copy(fuzz_part(&in), TD_JSON_PADDING);
    td_json_reader reader = fuzz_json_reader();
    fuzz_touch(td_str_of(td_oip_lone_bytes_input(&reader, json)));
    td_tensor inputs[MOST_INPUTS] = {0};
    td_oip_request asked;
    bool ok = td_oip_read(&reader, &signature, json, in, inputs, &asked, err), is_text = true;
    for (size_t i = 0; ok && i < signature.inputs.count; i++) {
        fuzz_check_tensor(&inputs[i]);
        CHECK(td_spec_fits(&signature.inputs.items[i], &inputs[i]));
        CHECK(td_tensor_count(&inputs[i]) <= json.len + in.len);
        is_text &= td_json_can_write(&inputs[i]);
    }
    if (ok) {
        CHECK(asked.output_count >= 1 && asked.output_count <= signature.outputs.count);
        for (size_t i = 0; i < asked.output_count; i++)
            CHECK(asked.outputs[i].index < signature.outputs.count);
        CHECK(td_str_is_utf8(asked.id));
        check_round_trip(&signature, inputs, true);
        if (is_text) check_round_trip(&signature, inputs, false);
    }
    td_signature_fini(&signature);
    return ok;
}

const fuzz_parser fuzz_parsers[] = {{'r', request}, {0}};
