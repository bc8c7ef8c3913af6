/* From a ModelInferRequest to the body that the route takes. */
#include <stdio.h>

#include "api/grpc_contents.h"
#include "api/grpc_infer.h"

typedef Inference__ModelInferRequest infer_request;
typedef Inference__ModelInferRequest__InferInputTensor infer_input;
#define CHOICE(name) INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_##name##_PARAM

enum { MAX_ITEMS = 1024, MAX_RANK = 64 };
/* Writing a number as text takes up to a microsecond of the loop. More go in binary. */
enum { MAX_JSON_NUMBERS_BYTES = 64 * 1024 };

typedef struct {
    const infer_request *request;
    bool as_json;
    td_buf *json;
    td_buf binary; /* of typed contents */
    size_t items;
} writer;

bool td_rpc_check_count(size_t count, const char *what, td_error *err) {
    return count <= MAX_ITEMS ||
           td_fail(err, TD_INVALID, "The request has over %d %s", MAX_ITEMS, what);
}

static void add_text(td_buf *json, const char *text) {
    td_buf_add_str(json, td_str_of(text));
}

/* Takes `value`, for which NULL stands if JSON cannot hold it. */
static void add_value(td_buf *json, json_t *value) {
    td_json_write(json, value ? value : json_null(), 0);
    json_decref(value);
}

/* Each item or member ends in a comma, which the bracket replaces. */
static void close_with(td_buf *json, char bracket) {
    json->len -= json->ptr[json->len - 1] == ',';
    td_buf_add_char(json, bracket);
    td_buf_add_char(json, ',');
}

static void add_member(td_buf *json, const char *key, const char *text) {
    td_buf_printf(json, "\"%s\":", key);
    add_value(json, td_json_text(text));
    td_buf_add_char(json, ',');
}

static bool add_parameter(writer *w, const char *key, const Inference__InferParameter *p,
                          td_error *err) {
    if (!td_rpc_check_count(++w->items, "inputs, outputs and parameters", err)) return false;
    /* The translation's own. */
    if (!p || !p->parameter_choice_case || td_str_starts_i(td_str_of(key), "binary_data"))
        return true;
    add_value(w->json, td_json_text(key));
    td_buf_add_char(w->json, ':');
    if (p->parameter_choice_case == CHOICE(BOOL)) {
        add_text(w->json, p->bool_param ? "true" : "false");
    } else if (p->parameter_choice_case == CHOICE(INT64)) {
        td_buf_printf(w->json, "%" PRId64, p->int64_param);
    } else if (p->parameter_choice_case == CHOICE(UINT64)) {
        td_buf_printf(w->json, "%" PRIu64, p->uint64_param);
    } else if (p->parameter_choice_case == CHOICE(DOUBLE)) {
        add_value(w->json, json_real(p->double_param));
    } else {
        add_value(w->json, td_json_text(p->string_param));
    }
    td_buf_add_char(w->json, ',');
    return true;
}

static size_t open_parameters(td_buf *json) {
    size_t mark = json->len;
    add_text(json, "\"parameters\":{");
    return mark;
}

static void close_parameters(td_buf *json, size_t mark) {
    if (json->ptr[json->len - 1] == '{') {
        json->len = mark;
    } else {
        close_with(json, '}');
    }
}

/* Leaves the input's parameters open. */
static bool add_data(writer *w, size_t index, size_t *mark, td_error *err) {
    const infer_input *input = w->request->inputs[index];
    size_t before = w->binary.len, bytes = 0;
    if (w->request->n_raw_input_contents) {
        if (input->contents && protobuf_c_message_get_packed_size(&input->contents->base))
            return td_fail(err, TD_INVALID, "it has contents, and the request raw contents too");
        bytes = w->request->raw_input_contents[index].len;
    } else if (td_contents_to_binary(input->contents, input->datatype, &w->binary, err)) {
        bytes = w->binary.len - before;
    } else {
        return false;
    }
    bool is_text = w->as_json && (strcmp(input->datatype, "BYTES") == 0 ||
                                  w->json->len + bytes <= MAX_JSON_NUMBERS_BYTES);
    if (is_text) {
        w->binary.len = before;
        add_text(w->json, "\"data\":");
        if (!td_contents_to_json(input->contents, input->datatype, w->json, err)) return false;
        td_buf_add_char(w->json, ',');
    }
    *mark = open_parameters(w->json);
    if (!is_text) td_buf_printf(w->json, "\"binary_data_size\":%zu,", bytes);
    return true;
}

static bool add_input(writer *w, size_t index, td_error *err) {
    const infer_input *input = w->request->inputs[index];
    if (input->n_shape > MAX_RANK)
        return td_fail(err, TD_INVALID, "it has over %d dimensions", MAX_RANK);
    td_buf_add_char(w->json, '{');
    add_member(w->json, "name", input->name);
    add_text(w->json, "\"shape\":[");
    for (size_t i = 0; i < input->n_shape; i++)
        td_buf_printf(w->json, "%" PRId64 ",", input->shape[i]);
    close_with(w->json, ']');
    add_member(w->json, "datatype", input->datatype);
    size_t mark = 0;
    if (!add_data(w, index, &mark, err)) return false;
    for (size_t i = 0; i < input->n_parameters; i++)
        if (!add_parameter(w, input->parameters[i]->key, input->parameters[i]->value, err))
            return false;
    close_parameters(w->json, mark);
    close_with(w->json, '}');
    return true;
}

static bool add_outputs(writer *w, td_error *err) {
    add_text(w->json, "\"outputs\":[");
    for (size_t i = 0; i < w->request->n_outputs; i++) {
        const Inference__ModelInferRequest__InferRequestedOutputTensor *o = w->request->outputs[i];
        td_buf_add_char(w->json, '{');
        add_member(w->json, "name", o->name);
        size_t mark = open_parameters(w->json);
        for (size_t j = 0; j < o->n_parameters; j++)
            if (!add_parameter(w, o->parameters[j]->key, o->parameters[j]->value, err))
                return false;
        close_parameters(w->json, mark);
        close_with(w->json, '}');
    }
    close_with(w->json, ']');
    return true;
}

static bool write_document(writer *w, td_error *err) {
    const infer_request *r = w->request;
    w->items = r->n_inputs + r->n_outputs;
    if (!td_rpc_check_count(w->items, "inputs and outputs", err)) return false;
    if (r->n_raw_input_contents && r->n_raw_input_contents != r->n_inputs)
        return td_fail(err, TD_INVALID,
                       "The request has %zu inputs and %zu raw_input_contents. Give one for each",
                       r->n_inputs, r->n_raw_input_contents);
    td_buf_add_char(w->json, '{');
    if (*r->id || w->as_json) add_member(w->json, "id", r->id);
    if (w->as_json) add_member(w->json, "model_name", r->model_name);
    size_t mark = open_parameters(w->json);
    if (!w->as_json) add_text(w->json, "\"binary_data_output\":true,");
    for (size_t i = 0; i < r->n_parameters; i++)
        if (!add_parameter(w, r->parameters[i]->key, r->parameters[i]->value, err)) return false;
    close_parameters(w->json, mark);
    add_text(w->json, "\"inputs\":[");
    for (size_t i = 0; i < r->n_inputs; i++)
        if (!add_input(w, i, err))
            return td_error_prefix(err, "Input '%.200s': ", r->inputs[i]->name);
    close_with(w->json, ']');
    if (r->n_outputs && !add_outputs(w, err)) return false;
    close_with(w->json, '}');
    w->json->len--;
    return true;
}

static bool has_sequence(const infer_request *r) {
    for (size_t i = 0; i < r->n_parameters; i++)
        if (strcmp(r->parameters[i]->key, "sequence_id") == 0) return true;
    return false;
}

static bool read_request(td_rpc_exchange *e, bool as_json, td_error *err) {
    const infer_request *r = e->request;
    writer w = {.request = r, .as_json = as_json, .json = &e->gathered};
    bool ok = td_rpc_name_model(e, r->model_name, r->model_version, err) && write_document(&w, err);
    if (ok && as_json && !w.binary.len) {
        td_rpc_set_header(e, "Content-Type", TD_STR("application/json"));
    } else if (ok) {
        char length[24];
        snprintf(length, sizeof length, "%zu", e->gathered.len);
        td_rpc_set_header(e, TD_OIP_LENGTH_HEADER, td_str_of(length));
        td_buf_add_str(&e->gathered, td_buf_str(&w.binary));
        for (size_t i = 0; i < r->n_raw_input_contents; i++)
            td_buf_add_str(&e->gathered, td_bytes_view(r->raw_input_contents[i]));
    }
    td_buf_fini(&w.binary);
    e->exchange.body = td_buf_str(&e->gathered);
    td_exchange_hold(&e->exchange, e->gathered.len);
    /* A sequence's queue is short, and such clients send all of it at once. */
    if (has_sequence(r)) e->next = TD_NEXT_AFTER_END;
    return ok;
}

bool td_rpc_read_infer(td_rpc_exchange *e, td_error *err) {
    return read_request(e, false, err);
}

bool td_rpc_read_torchserve_infer(td_rpc_exchange *e, td_error *err) {
    return read_request(e, !((const infer_request *)e->request)->n_raw_input_contents, err);
}
