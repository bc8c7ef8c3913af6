#include "tensor/oip.h"

/* A member that an object may have. `value` is null unless it was there. */
typedef struct {
    const char *key;
    td_json_kind kind; /* TD_JSON_NULL allows any */
    bool required;
    td_json value;
} member;

/* Ignoring one of these would give an answer that the client did not ask for. */
static const char *const REFUSED_PARAMETERS[] = {
    "classification",
    "shared_memory_region",
    "shared_memory_byte_size",
    "shared_memory_offset",
    "sequence_id",
    "sequence_start",
    "sequence_end",
    "priority",
};

/* Other members are ignored, and a null one counts as absent. */
static bool pick(const td_json *object, const char *what, member *members, size_t count,
                 td_error *err) {
    if (object->kind != TD_JSON_OBJECT)
        return td_fail(err, TD_INVALID, "%s must be an object, but is %s", what,
                       td_json_kind_name(object->kind));
    td_str key;
    for (td_json rest = *object, value; td_json_take_field(&rest, &key, &value);) {
        for (member *m = members; m < members + count; m++) {
            if (value.kind == TD_JSON_NULL || !td_str_is(key, m->key)) continue;
            if (m->value.kind != TD_JSON_NULL)
                return td_fail(err, TD_INVALID, "%s has \"%s\" twice", what, m->key);
            if (m->kind != TD_JSON_NULL && m->kind != value.kind)
                return td_fail(err, TD_INVALID, "\"%s\" of %s must be %s, but is %s", m->key, what,
                               td_json_kind_name(m->kind), td_json_kind_name(value.kind));
            m->value = value;
        }
    }
    for (member *m = members; m < members + count; m++)
        if (m->required && m->value.kind == TD_JSON_NULL)
            return td_fail(err, TD_INVALID, "%s has no \"%s\"", what, m->key);
    return true;
}

/* Clients may spell out that a feature is off. */
static bool is_off(const td_json *value) {
    return value->kind == TD_JSON_NULL || (value->kind == TD_JSON_BOOL && !value->flag) ||
           (value->kind == TD_JSON_NUMBER && td_number_real(value->number) == 0) ||
           (value->kind == TD_JSON_STRING && value->string.len == 0);
}

/* Each "parameters" object has one member that we read. */
static bool pick_parameter(const td_json *parameters, member *wanted, td_error *err) {
    if (parameters->kind == TD_JSON_NULL) return true;
    td_str key;
    for (td_json rest = *parameters, value; td_json_take_field(&rest, &key, &value);)
        for (size_t i = 0; i < TD_COUNT(REFUSED_PARAMETERS); i++)
            if (td_str_is(key, REFUSED_PARAMETERS[i]) && !is_off(&value))
                return td_fail(err, TD_INVALID, "the parameter \"%s\" is not supported",
                               REFUSED_PARAMETERS[i]);
    return pick(parameters, "\"parameters\"", wanted, 1, err);
}

static bool read_integer(const td_json *value, int64_t *integer) {
    return value->kind == TD_JSON_NUMBER && !td_dtype_store(TD_INT64, value->number, integer);
}

static bool read_shape(const td_json *shape, td_tensor *t, td_error *err) {
    for (td_json rest = *shape, item; td_json_take_item(&rest, &item);) {
        int64_t size;
        if (!read_integer(&item, &size))
            return td_fail(err, TD_INVALID, "its \"shape\" is not a list of integers");
        if (!td_tensor_add_dimension(t, size, err)) return false;
    }
    return td_tensor_check_shape(t, err);
}

static td_str take_bytes(td_str *from, size_t len) {
    td_str taken = {from->ptr, len};
    *from = (td_str){from->ptr + len, from->len - len};
    return taken;
}

/* Each element follows its length. */
static bool read_binary_strings(td_str bytes, td_tensor *t, td_arena *arena, td_error *err) {
    size_t count = td_tensor_count(t), at = 0;
    uint32_t len;
    if (count <= bytes.len / sizeof len) {
        td_plugin_bytes *strings = td_tensor_allocate(t, arena);
        for (; at < count && bytes.len >= sizeof len; at++) {
            memcpy(&len, take_bytes(&bytes, sizeof len).ptr, sizeof len);
            if (len > bytes.len) break;
            strings[at] = (td_plugin_bytes){take_bytes(&bytes, len).ptr, len};
        }
    }
    return (at == count && bytes.len == 0) ||
           td_fail(err, TD_INVALID,
                   "its binary data is not %zu strings, each after its 4-byte length", count);
}

static bool read_binary(const td_json *size, td_str *binary, td_tensor *t, td_arena *arena,
                        td_error *err) {
    int64_t len;
    if (!read_integer(size, &len) || len < 0)
        return td_fail(err, TD_INVALID, "its \"binary_data_size\" is not a count of bytes");
    if ((size_t)len > binary->len)
        return td_fail(err, TD_INVALID,
                       "its \"binary_data_size\" is %zu, and %zu bytes are left after the JSON, "
                       "whose length the header " TD_OIP_LENGTH_HEADER " gives",
                       (size_t)len, binary->len);
    td_str bytes = take_bytes(binary, (size_t)len);
    if (t->dtype == TD_BYTES) return read_binary_strings(bytes, t, arena, err);
    if (bytes.len != td_tensor_bytes(t))
        return td_fail(err, TD_INVALID,
                       "its \"binary_data_size\" is %zu, and its shape %s needs %zu", bytes.len,
                       td_shape_text_of(t->shape, t->rank).text, td_tensor_bytes(t));
    return td_tensor_adopt(t, bytes.ptr, arena, err);
}

static bool check_datatype(td_str given, td_tensor *t, td_error *err) {
    for (td_dtype each = TD_BOOL; t->dtype == TD_ANY_TYPE && each <= TD_BYTES; each++)
        if (td_str_is(given, td_dtype_name(each))) t->dtype = each;
    return (t->dtype != TD_ANY_TYPE && td_str_is(given, td_dtype_name(t->dtype))) ||
           td_fail(err, TD_INVALID, "it is %.*s %s", TD_NAME_ARG(given),
                   td_shape_text_of(t->shape, t->rank).text);
}

static bool read_contents(td_json_reader *reader, const td_json *data, const td_json *size,
                          td_str *binary, td_tensor *t, td_error *err) {
    bool has_data = data->kind != TD_JSON_NULL;
    if (has_data == (size->kind != TD_JSON_NULL))
        return td_fail(err, TD_INVALID, "it has %s \"data\" %s \"binary_data_size\"",
                       has_data ? "both" : "neither", has_data ? "and" : "nor");
    return has_data ? td_json_read_shaped(reader, data, t, err)
                    : read_binary(size, binary, t, reader->arena, err);
}

static bool read_input(td_json_reader *reader, const td_specs *specs, const td_json *entry,
                       td_str *binary, td_tensor *inputs, td_error *err) {
    enum { NAME, DATATYPE, SHAPE, DATA, PARAMETERS };
    member m[] = {
        [NAME] = {.key = "name", .kind = TD_JSON_STRING, .required = true},
        [DATATYPE] = {.key = "datatype", .kind = TD_JSON_STRING, .required = true},
        [SHAPE] = {.key = "shape", .kind = TD_JSON_ARRAY, .required = true},
        [DATA] = {.key = "data"},
        [PARAMETERS] = {.key = "parameters", .kind = TD_JSON_OBJECT},
    };
    member size = {.key = "binary_data_size", .kind = TD_JSON_NUMBER};
    if (!pick(entry, "an input", m, TD_COUNT(m), err) ||
        !pick_parameter(&m[PARAMETERS].value, &size, err))
        return false;
    td_tensor *t = td_inputs_claim(specs, inputs, m[NAME].value.string, err);
    if (!t) return false;
    const td_tensor_spec *spec = &specs->items[t - inputs];
    return (read_shape(&m[SHAPE].value, t, err) &&
            check_datatype(m[DATATYPE].value.string, t, err) && td_spec_check(spec, t, err) &&
            read_contents(reader, &m[DATA].value, &size.value, binary, t, err)) ||
           td_spec_blame(spec, err);
}

static void want(td_oip_request *request, size_t index, bool binary) {
    request->outputs[request->output_count++] = (td_oip_output){index, binary};
    request->any_binary |= binary;
}

static bool read_output(const td_specs *specs, const td_json *entry, bool binary_by_default,
                        td_oip_request *request, td_error *err) {
    enum { NAME, PARAMETERS };
    member m[] = {
        [NAME] = {.key = "name", .kind = TD_JSON_STRING, .required = true},
        [PARAMETERS] = {.key = "parameters", .kind = TD_JSON_OBJECT},
    };
    member binary = {.key = "binary_data", .kind = TD_JSON_BOOL};
    if (!pick(entry, "an output", m, TD_COUNT(m), err) ||
        !pick_parameter(&m[PARAMETERS].value, &binary, err))
        return false;
    const td_tensor_spec *spec = td_specs_find(specs, m[NAME].value.string);
    if (!spec) {
        td_fail(err, TD_INVALID, "there is no output '%.*s'", TD_NAME_ARG(m[NAME].value.string));
        return td_specs_explain(specs, "outputs", err);
    }
    size_t index = (size_t)(spec - specs->items);
    for (size_t i = 0; i < request->output_count; i++)
        if (request->outputs[i].index == index)
            return td_fail(err, TD_INVALID, "output '%s' is asked for twice", spec->name);
    want(request, index, binary.value.kind == TD_JSON_BOOL ? binary.value.flag : binary_by_default);
    return true;
}

static bool read_outputs(const td_specs *specs, td_json list, bool binary_by_default,
                         td_oip_request *request, td_error *err) {
    for (td_json entry; list.kind == TD_JSON_ARRAY && td_json_take_item(&list, &entry);)
        if (!read_output(specs, &entry, binary_by_default, request, err)) return false;
    if (request->output_count == 0)
        for (size_t i = 0; i < specs->count; i++) want(request, i, binary_by_default);
    return true;
}

bool td_oip_read(td_json_reader *reader, const td_signature *signature, td_str json, td_str binary,
                 td_tensor *inputs, td_oip_request *request, td_error *err) {
    enum { INPUTS, OUTPUTS, ID, PARAMETERS };
    member m[] = {
        [INPUTS] = {.key = "inputs", .kind = TD_JSON_ARRAY, .required = true},
        [OUTPUTS] = {.key = "outputs", .kind = TD_JSON_ARRAY},
        [ID] = {.key = "id", .kind = TD_JSON_STRING},
        [PARAMETERS] = {.key = "parameters", .kind = TD_JSON_OBJECT},
    };
    member all_binary = {.key = "binary_data_output", .kind = TD_JSON_BOOL};
    td_json root;
    if (!td_json_read(reader, json, &root, err))
        return td_error_prefix(err, "the request is not JSON: ");
    if (!pick(&root, "the request", m, TD_COUNT(m), err) ||
        !pick_parameter(&m[PARAMETERS].value, &all_binary, err))
        return false;

    for (td_json entry; td_json_take_item(&m[INPUTS].value, &entry);)
        if (!read_input(reader, &signature->inputs, &entry, &binary, inputs, err)) return false;
    if (!td_inputs_complete(&signature->inputs, inputs, err)) return false;
    if (binary.len)
        return td_fail(err, TD_INVALID, "%zu bytes of binary data belong to no input", binary.len);

    *request = (td_oip_request){
        .outputs = td_arena_alloc(reader->arena, signature->outputs.count * sizeof(td_oip_output))};
    if (m[ID].value.kind == TD_JSON_STRING)
        request->id = td_arena_copy(reader->arena, m[ID].value.string);
    return read_outputs(&signature->outputs, m[OUTPUTS].value, !is_off(&all_binary.value), request,
                        err);
}

const char *td_oip_lone_bytes_input(td_json_reader *reader, td_str json) {
    enum { NAME, DATATYPE };
    member inputs = {.key = "inputs", .kind = TD_JSON_ARRAY, .required = true};
    member m[] = {
        [NAME] = {.key = "name", .kind = TD_JSON_STRING, .required = true},
        [DATATYPE] = {.key = "datatype", .kind = TD_JSON_STRING, .required = true},
    };
    td_json root, entry;
    td_error ignored;
    bool is_so = td_json_read(reader, json, &root, &ignored) &&
                 pick(&root, "", &inputs, 1, &ignored) && td_json_length(&inputs.value) == 1 &&
                 td_json_take_item(&inputs.value, &entry) &&
                 pick(&entry, "", m, TD_COUNT(m), &ignored) &&
                 td_str_is(m[DATATYPE].value.string, td_dtype_name(TD_BYTES));
    return is_so ? td_arena_copy(reader->arena, m[NAME].value.string).ptr : NULL;
}
