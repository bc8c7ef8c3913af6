#include "inputs.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensors.h"

enum { UNKNOWN_STRIDE = -1, MAX_WORD_BYTES = 128 };

/* A text that is read from its start. After a failed take, `at` is NULL and all others fail. */
typedef struct {
    const char *at;
} reader;

static bool take(reader *r, const char *text) {
    r->at = r->at && strncmp(r->at, text, strlen(text)) == 0 ? r->at + strlen(text) : NULL;
    return r->at != NULL;
}

static reader after(const char *within, const char *text) {
    const char *found = within ? strstr(within, text) : NULL;
    return (reader){found ? found + strlen(text) : NULL};
}

static bool take_number(reader *r, int64_t *number) {
    char *end = NULL;
    if (r->at && isdigit((unsigned char)*r->at)) *number = strtoll(r->at, &end, 10);
    r->at = end;
    return end != NULL;
}

static bool take_word(reader *r, char *word, size_t room) {
    size_t len = 0;
    while (r->at && (isalnum((unsigned char)r->at[len]) || r->at[len] == '_')) len++;
    r->at = len && len < room ? r->at : NULL;
    if (!r->at) return false;
    snprintf(word, room, "%.*s", (int)len, r->at);
    r->at += len;
    return true;
}

/* "arg0_1_size[2]", which also shows that the input has that many dimensions. */
static bool take_dimension(reader *r, const char *variable, const char *of, aoti_input *input,
                           int64_t *at) {
    if (!take(r, variable) || !take(r, of) || !take_number(r, at) || *at >= TD_MAX_RANK)
        return false;
    if (*at >= input->spec.rank) input->spec.rank = (int32_t)*at + 1;
    return take(r, "]");
}

/* One of "3 != x_size[1]", "3 != x_stride[0]", "x_size[0] < 2" and "x_size[0] > 64". */
static void read_condition(reader r, const char *variable, aoti_input *input, int64_t *strides) {
    int64_t value, at;
    reader size = r;
    if (take_number(&size, &value) && take(&size, " != ")) {
        reader stride = size;
        if (take_dimension(&size, variable, "_size[", input, &at)) input->spec.shape[at] = value;
        if (take_dimension(&stride, variable, "_stride[", input, &at)) strides[at] = value;
    } else if (take_dimension(&r, variable, "_size[", input, &at)) {
        reader upper = r;
        /* The compiler reasons as if free sizes were 2 or more, and its code serves 1 as well. */
        if (take(&r, " < ") && take_number(&r, &value) && value > 2) input->least[at] = value;
        if (take(&upper, " > ") && take_number(&upper, &value)) input->most[at] = value;
    }
}

/* "assert_size_stride(x, {s0, 3L}" shows which sizes are equal. False if one is a formula. */
static bool read_symbols(const char *source, const char *variable, aoti_input *input) {
    char call[MAX_WORD_BYTES + 32];
    snprintf(call, sizeof call, "assert_size_stride(%s, {", variable);
    reader r = after(source, call);
    bool all_fixed = true;
    for (int i = 0; i < input->spec.rank; i++) {
        bool fixed = input->spec.shape[i] != TD_ANY_SIZE;
        char word[AOTI_SYMBOL_BYTES];
        all_fixed &= fixed;
        if (!take_word(&r, word, sizeof word) || (*r.at != ',' && *r.at != '}')) r.at = NULL;
        if (!r.at) continue;
        if (!fixed) input->spec.dimension_names[i] = memcpy(input->symbols[i], word, sizeof word);
        r.at += strspn(r.at, ", ");
    }
    return take(&r, "}") || all_fixed;
}

td_tensor aoti_input_sample(const aoti_input *input) {
    td_tensor t = {.size = sizeof t, .dtype = input->spec.dtype, .rank = input->spec.rank};
    for (int i = 0; i < t.rank; i++) {
        int64_t least = input->least[i] > 2 ? input->least[i] : 2;
        t.shape[i] = input->spec.shape[i] == TD_ANY_SIZE ? least : input->spec.shape[i];
    }
    return t;
}

static bool has_layout(const aoti_input *input, const int64_t *strides) {
    td_tensor sample = aoti_input_sample(input);
    int64_t ours[TD_MAX_RANK];
    aoti_strides(&sample, input->channels_last, ours);
    for (int i = 0; i < sample.rank; i++)
        if (sample.shape[i] > 1 && strides[i] != UNKNOWN_STRIDE && strides[i] != ours[i])
            return false;
    return true;
}

static td_plugin_status learn_one(aoti_inputs *inputs, size_t index, td_plugin_host *host,
                                  const char *source) {
    aoti_input *input = &inputs->items[index];
    char head[64], variable[MAX_WORD_BYTES], type[MAX_WORD_BYTES];
    snprintf(head, sizeof head, "void check_input_%zu(", index);
    const char *body = after(source, head).at, *end = after(body, "\n}").at;
    reader name = after(body, "ConstantHandle "), dtype = after(body, "= aoti_torch_dtype_");
    if (!end || !take_word(&name, variable, sizeof variable) ||
        !take_word(&dtype, type, sizeof type) || dtype.at > end) {
        inputs->complete = false;
        return TD_PLUGIN_OK;
    }
    input->spec.dtype = aoti_dtype_named(type);
    if (input->spec.dtype == TD_ANY_TYPE)
        return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                          "input %zu is %s, which a request cannot carry; convert it in the model",
                          index + 1, type);
    int64_t strides[TD_MAX_RANK];
    for (int i = 0; i < TD_MAX_RANK; i++) strides[i] = UNKNOWN_STRIDE;
    input->spec.rank = 0;
    for (reader r = after(body, "if ("); r.at && r.at < end; r = after(r.at, "if ("))
        read_condition(r, variable, input, strides);
    if (!read_symbols(source, variable, input)) inputs->complete = false;
    input->channels_last = !has_layout(input, strides) && input->spec.rank >= 3;
    return has_layout(input, strides)
               ? TD_PLUGIN_OK
               : host->fail(host, TD_PLUGIN_UNSUPPORTED,
                            "input %zu was exported from a slice or a transpose; call "
                            ".contiguous() on that example, and export the model again",
                            index + 1);
}

td_plugin_status aoti_inputs_learn(aoti_inputs *inputs, td_plugin_host *host, const char *source) {
    td_plugin_status status = TD_PLUGIN_OK;
    inputs->complete = true;
    for (size_t i = 0; !status && i < inputs->count; i++) {
        aoti_input *input = &inputs->items[i];
        input->spec = torch_open_spec(NULL);
        for (int d = 0; d < TD_MAX_RANK; d++) {
            input->spec.shape[d] = TD_ANY_SIZE;
            input->least[d] = 1;
            input->most[d] = INT64_MAX;
        }
        status = learn_one(inputs, i, host, source);
    }
    return status;
}

static bool narrow(td_tensor_spec *spec, const td_tensor_spec *given) {
    if (given->name) spec->name = given->name;
    if (spec->dtype == TD_ANY_TYPE) spec->dtype = given->dtype;
    if (spec->rank == TD_ANY_RANK) spec->rank = given->rank;
    if (given->rank != TD_ANY_RANK && given->rank != spec->rank) return false;
    for (int i = 0; i < given->rank; i++) {
        if (spec->shape[i] == TD_ANY_SIZE) spec->shape[i] = given->shape[i];
        if (given->shape[i] != TD_ANY_SIZE && given->shape[i] != spec->shape[i]) return false;
    }
    return given->dtype == TD_ANY_TYPE || given->dtype == spec->dtype;
}

td_plugin_status aoti_inputs_refine(aoti_inputs *inputs, td_plugin_host *host,
                                    const torch_specs *yaml) {
    if (yaml->count && yaml->count != inputs->count)
        return host->fail(host, TD_PLUGIN_FAILED,
                          "the model has %zu inputs, and its YAML lists %zu", inputs->count,
                          yaml->count);
    for (size_t i = 0; i < yaml->count; i++) {
        td_tensor_spec *spec = &inputs->items[i].spec;
        if (!narrow(spec, &yaml->items[i]))
            return host->fail(host, TD_PLUGIN_FAILED,
                              "entry %zu of `inputs` in the model's YAML contradicts the package "
                              "(%s, %d dimensions); give only its name",
                              i + 1, torch_dtype_name(spec->dtype), spec->rank);
    }
    return TD_PLUGIN_OK;
}

static bool agrees_with_earlier(const aoti_inputs *inputs, const td_tensor *const *tensors,
                                size_t index, int dimension) {
    const char *symbol = inputs->items[index].symbols[dimension];
    for (size_t i = 0; *symbol && i <= index; i++)
        for (int d = 0; d < inputs->items[i].spec.rank; d++)
            if (strcmp(inputs->items[i].symbols[d], symbol) == 0)
                return tensors[i]->shape[d] == tensors[index]->shape[dimension];
    return true;
}

td_plugin_status aoti_inputs_check(const aoti_inputs *inputs, td_plugin_host *host,
                                   const td_tensor *const *tensors) {
    for (size_t i = 0; i < inputs->count; i++) {
        const aoti_input *input = &inputs->items[i];
        for (int d = 0; d < tensors[i]->rank; d++) {
            int64_t size = tensors[i]->shape[d];
            bool small = size < input->least[d] && input->spec.shape[d] != 0;
            if (small || size > input->most[d])
                return host->fail(host, TD_PLUGIN_BAD_INPUT,
                                  "dimension %d of input '%s' is %" PRId64
                                  ", and the model was compiled for at %s %" PRId64,
                                  d, input->spec.name, size, small ? "least" : "most",
                                  small ? input->least[d] : input->most[d]);
            if (!agrees_with_earlier(inputs, tensors, i, d))
                return host->fail(host, TD_PLUGIN_BAD_INPUT,
                                  "dimension %d of input '%s' differs from one that it must equal",
                                  d, input->spec.name);
        }
    }
    return TD_PLUGIN_OK;
}
