#include "tensor/json_write.h"
#include "tensor/oip.h"

/* Leaves the object open. */
static void write_description(td_writer *w, const char *name, td_dtype dtype, const int64_t *shape,
                              int rank) {
    td_tensor sizes = {.dtype = TD_INT64, .rank = 1, .shape = {TD_MAX(rank, 0)}, .data = shape};
    td_writer_text(w, "{\"name\":");
    td_json_write_string(w, td_str_of(name));
    td_writer_text(w, ",\"datatype\":\"");
    td_writer_text(w, td_dtype_name(dtype));
    td_writer_text(w, "\",\"shape\":");
    td_json_write_flat(w, &sizes);
}

static size_t binary_bytes(const td_tensor *t) {
    if (t->dtype != TD_BYTES) return td_tensor_bytes(t);
    const td_plugin_bytes *strings = t->data;
    size_t bytes = 0;
    for (size_t i = 0, count = td_tensor_count(t); i < count; i++)
        bytes += sizeof(uint32_t) + strings[i].len;
    return bytes;
}

/* A parameter cannot be a list, so the keys go as JSON inside a string. */
static void write_keys(td_writer *w, const td_tensor *keys) {
    td_buf list = {0};
    td_writer inner = td_writer_on(&list, SIZE_MAX);
    td_json_write_flat(&inner, keys);
    td_writer_text(w, "\"keys\":");
    td_json_write_string(w, td_buf_str(&list));
    td_buf_fini(&list);
}

static void write_output(td_writer *w, const td_tensor_spec *spec, const td_tensor *t,
                         bool binary) {
    write_description(w, spec->name, t->dtype, t->shape, t->rank);
    if (binary || t->keys) {
        td_writer_text(w, ",\"parameters\":{");
        if (t->keys) write_keys(w, t->keys);
        if (t->keys && binary) td_writer_char(w, ',');
        if (binary) {
            td_writer_text(w, "\"binary_data_size\":");
            td_json_write_count(w, binary_bytes(t));
        }
        td_writer_char(w, '}');
    }
    if (!binary) {
        td_writer_text(w, ",\"data\":");
        td_json_write_flat(w, t);
    }
    td_writer_char(w, '}');
}

void td_oip_write_json(td_writer *w, const td_oip_response *response) {
    const td_oip_request *request = response->request;
    td_writer_text(w, "{\"model_name\":");
    td_json_write_string(w, response->model_name);
    td_writer_text(w, ",\"model_version\":");
    td_json_write_string(w, response->model_version);
    if (request->id.ptr) {
        td_writer_text(w, ",\"id\":");
        td_json_write_string(w, request->id);
    }
    td_writer_text(w, ",\"outputs\":[");
    for (size_t i = 0; i < request->output_count; i++) {
        td_oip_output wanted = request->outputs[i];
        if (i) td_writer_char(w, ',');
        write_output(w, &response->specs->items[wanted.index], &response->outputs[wanted.index],
                     wanted.binary);
    }
    td_writer_text(w, "]}");
}

static void write_bytes(td_writer *w, const td_tensor *t) {
    if (t->dtype != TD_BYTES) {
        td_writer_add(w, t->data, td_tensor_bytes(t));
        return;
    }
    const td_plugin_bytes *strings = t->data;
    for (size_t i = 0, count = td_tensor_count(t); i < count; i++) {
        /* A string too long for this is over any limit on the answer, too. */
        uint32_t len = (uint32_t)strings[i].len;
        td_writer_add(w, &len, sizeof len);
        td_writer_add(w, strings[i].ptr, strings[i].len);
    }
}

void td_oip_write_binary(td_writer *w, const td_oip_response *response) {
    for (size_t i = 0; i < response->request->output_count; i++) {
        td_oip_output wanted = response->request->outputs[i];
        if (wanted.binary) write_bytes(w, &response->outputs[wanted.index]);
    }
}

static void write_specs(td_writer *w, const td_specs *specs) {
    td_writer_char(w, '[');
    for (size_t i = 0; i < specs->count; i++) {
        if (i) td_writer_char(w, ',');
        const td_tensor_spec *spec = &specs->items[i];
        write_description(w, spec->name, spec->dtype, spec->shape, spec->rank);
        td_writer_char(w, '}');
    }
    td_writer_char(w, ']');
}

void td_oip_write_metadata(td_writer *w, td_str platform, const td_signature *signature) {
    td_writer_text(w, "{\"platform\":");
    td_json_write_string(w, platform);
    td_writer_text(w, ",\"inputs\":");
    write_specs(w, &signature->inputs);
    td_writer_text(w, ",\"outputs\":");
    write_specs(w, &signature->outputs);
    td_writer_char(w, '}');
}
