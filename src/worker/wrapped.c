#include "worker/wrapped.h"

#include "worker/job.h"

static td_tensor_spec bytes_output = {.name = "output", .dtype = TD_BYTES, .rank = 1, .shape = {1}};
static td_tensor_spec floats_output = {
    .name = "output", .dtype = TD_FP32, .rank = 1, .shape = {TD_ANY_SIZE}};
const td_specs td_wrapped_bytes = {.items = &bytes_output, .count = 1};
const td_specs td_wrapped_floats = {.items = &floats_output, .count = 1};

bool td_wrapped_find(td_wrapped *w, const td_wire_request *request, const td_input *parts,
                     td_json_reader *reader) {
    td_error ignored; /* whoever reads it next reports that */
    if (request->kind != TD_KIND_OIP ||
        !td_job_split_body(request, parts, &w->json, &w->binary, &ignored))
        return false;
    /* The search spares a large tensor in JSON from being parsed twice. */
    td_str mark = TD_STR("\"BYTES\"");
    if (!memmem(w->json.ptr, w->json.len, mark.ptr, mark.len)) return false;
    w->input_name = td_oip_lone_bytes_input(reader, w->json);
    return w->input_name;
}

bool td_wrapped_read(const td_wrapped *w, const td_specs *outputs, td_json_reader *reader,
                     td_str *payload, td_oip_request *oip, td_error *err) {
    td_tensor_spec spec = {.name = w->input_name, .dtype = TD_BYTES, .rank = TD_ANY_RANK};
    td_signature signature = {{.items = &spec, .count = 1}, *outputs};
    td_tensor input = {0};
    if (!td_oip_read(reader, &signature, w->json, w->binary, &input, oip, err)) return false;
    if (td_tensor_count(&input) != 1)
        return td_fail(err, TD_INVALID, "input '%.100s' must have one element, but its shape is %s",
                       spec.name, td_shape_text_of(input.shape, input.rank).text);
    const td_plugin_bytes *element = input.data;
    *payload = (td_str){element->ptr, element->len};
    return true;
}

td_tensor td_wrapped_answer(const td_plugin_bytes *element) {
    return (td_tensor){.dtype = TD_BYTES, .rank = 1, .shape = {1}, .data = element};
}
