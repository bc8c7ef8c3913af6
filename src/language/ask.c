#include "language/ask.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buf.h"
#include "base/json.h"
#include "base/json_load.h"
#include "base/random.h"

enum { WRITING = TD_ASK_COMPLETION | TD_ASK_CHAT, ANY = WRITING | TD_ASK_EMBEDDINGS };

typedef struct parameter parameter;

typedef struct {
    td_ask *ask;
    const td_plugin_language *model;
    const parameter *row;
    json_t *value;
    td_complaint *why;
} reading;

struct parameter {
    const char *name;
    unsigned kinds;
    bool (*read)(const reading *r);
    size_t offset;
    double least, most;
    const char *harmless; /* the JSON of the one value that asks for nothing */
};

bool td_complain(td_complaint *why, const char *param, const char *code, const char *format, ...) {
    td_buf text = {0};
    va_list args;
    va_start(args, format);
    td_buf_vprintf(&text, format, args);
    va_end(args);
    td_fail(&why->err, TD_INVALID, "%s", td_buf_cstr(&text));
    td_buf_fini(&text);
    snprintf(why->param, sizeof why->param, "%s", param);
    why->code = code;
    return false;
}

static bool expect(const reading *r, const char *what) {
    return td_complain(r->why, r->row->name, "invalid_value", "'%s' must be %s", r->row->name,
                       what);
}

static void *field(const reading *r) {
    return (char *)r->ask + r->row->offset;
}

static bool read_flag(const reading *r) {
    *(bool *)field(r) = json_is_true(r->value);
    return json_is_boolean(r->value) || expect(r, "true or false");
}

static bool expect_range(const reading *r, const char *what) {
    double number = json_number_value(r->value);
    return (json_is_number(r->value) && number >= r->row->least && number <= r->row->most) ||
           td_complain(r->why, r->row->name, "invalid_value", "'%s' must be %s from %.10g to %.10g",
                       r->row->name, what, r->row->least, r->row->most);
}

static bool read_number(const reading *r) {
    *(double *)field(r) = json_number_value(r->value);
    return expect_range(r, "a number");
}

static bool read_count(const reading *r) {
    if (!expect_range(r, "a whole number")) return false;
    int64_t count = *(int64_t *)field(r) = (int64_t)json_number_value(r->value);
    return (double)count == json_number_value(r->value) || expect(r, "a whole number");
}

static bool read_seed(const reading *r) {
    r->ask->sampling.random = (uint64_t)json_integer_value(r->value);
    return json_is_integer(r->value) || expect(r, "a whole number");
}

static bool read_stops(const reading *r) {
    bool is_list = json_is_array(r->value);
    size_t count = is_list ? json_array_size(r->value) : 1;
    for (size_t i = 0; i < count; i++) {
        const json_t *stop = is_list ? json_array_get(r->value, i) : r->value;
        if (i == TD_MAX_STOPS || !json_is_string(stop) ||
            json_string_length(stop) > TD_MAX_STOP_BYTES)
            return expect(r, "a text, or a list of up to 16, of at most 256 bytes each");
        if (json_string_length(stop)) r->ask->stops[r->ask->stop_count++] = td_text_of(stop);
    }
    return true;
}

static bool read_biases(const reading *r) {
    td_sampling *sampling = &r->ask->sampling;
    td_scored *biases = td_arena_alloc(&r->ask->arena, json_object_size(r->value) * sizeof *biases);
    sampling->biases = biases;
    bool ok = json_is_object(r->value);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(r->value, key, value) {
        int64_t token = 0;
        double bias = json_number_value(value);
        ok = td_str_to_int(td_str_of(key), &token) && token >= 0 &&
             token < r->model->vocabulary_size && json_is_number(value) && bias >= -100 &&
             bias <= 100;
        if (!ok) break;
        biases[sampling->bias_count++] = (td_scored){(int32_t)token, (float)bias};
    }
    return ok || expect(r, "an object from the model's token ids to numbers from -100 to 100");
}

static bool read_stream_options(const reading *r) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(r->value, key, value) {
        if (strcmp(key, "include_usage") == 0 && json_is_true(value))
            r->ask->include_usage = true;
        else if (!json_is_false(value) && !json_is_null(value))
            return td_complain(r->why, r->row->name, "unsupported_parameter",
                               "Of 'stream_options' only \"include_usage\": true is supported, "
                               "not '%.100s'",
                               key);
    }
    return json_is_object(r->value) || expect(r, "an object");
}

static bool read_prompt(const reading *r, const json_t *value, td_prompt *prompt) {
    *prompt = (td_prompt){td_text_of(value), json_is_array(value) ? value : NULL};
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *id = json_array_get(value, i);
        if (!json_is_integer(id) || json_integer_value(id) < 0 ||
            json_integer_value(id) >= r->model->vocabulary_size)
            return td_complain(r->why, r->row->name, "invalid_value",
                               "The token ids in '%s' must be from 0 to %" PRIu32
                               ". Send text, since ids differ from model to model",
                               r->row->name, r->model->vocabulary_size - 1);
    }
    return prompt->ids || json_is_string(value) || expect(r, "a text or a list of token ids");
}

static bool read_prompts(const reading *r) {
    td_ask *ask = r->ask;
    bool is_list = json_is_array(r->value) && !json_is_number(json_array_get(r->value, 0));
    size_t count = is_list ? json_array_size(r->value) : 1;
    if (ask->kind == TD_ASK_COMPLETION && count != 1)
        return expect(r, "one text; send a request for each, and they run together");
    if (!count || count > TD_MAX_EMBEDDING_INPUTS) return expect(r, "from 1 to 2048 texts");
    ask->prompts = td_arena_alloc(&ask->arena, count * sizeof *ask->prompts);
    for (size_t i = 0; i < count; i++)
        if (!read_prompt(r, is_list ? json_array_get(r->value, i) : r->value, &ask->prompts[i]))
            return false;
    ask->prompt_count = count;
    return true;
}

static bool read_messages(const reading *r) {
    return td_ask_read_messages(r->ask, r->value, r->why);
}

static bool read_encoding(const reading *r) {
    r->ask->base64 = td_str_is(td_text_of(r->value), "base64");
    return r->ask->base64 || td_str_is(td_text_of(r->value), "float") ||
           expect(r, "\"float\" or \"base64\"");
}

static bool read_dimensions(const reading *r) {
    return json_integer_value(r->value) == r->model->embedding_size ||
           td_complain(r->why, r->row->name, "unsupported_parameter",
                       "'dimensions' is not supported: this model's vectors have %" PRIu32,
                       r->model->embedding_size);
}

static bool read_harmless(const reading *r) {
    json_t *harmless = json_loads(r->row->harmless, JSON_DECODE_ANY, NULL);
    bool same = json_equal(harmless, r->value);
    json_decref(harmless);
    return same || td_complain(r->why, r->row->name, "unsupported_parameter",
                               "'%s' is not supported; leave it out, or set it to %s", r->row->name,
                               r->row->harmless);
}

#define AT(member) .offset = offsetof(td_ask, member)
#define RANGE(reader, member, low, high) \
    .read = (reader), AT(member), .least = (low), .most = (high)
#define ONLY(json) .read = read_harmless, .harmless = (json)

/* python/ts/openai/request.py has these too, and test_openai_rules.py holds the two together. */
static const parameter parameters[] = {
    {"prompt", TD_ASK_COMPLETION, .read = read_prompts},
    {"input", TD_ASK_EMBEDDINGS, .read = read_prompts},
    {"messages", TD_ASK_CHAT, .read = read_messages},
    {"max_tokens", WRITING, RANGE(read_count, max_tokens, 1, INT32_MAX)},
    {"max_completion_tokens", TD_ASK_CHAT, RANGE(read_count, max_tokens, 1, INT32_MAX)},
    {"temperature", WRITING, RANGE(read_number, sampling.temperature, 0, 2)},
    {"top_p", WRITING, RANGE(read_number, sampling.top_p, 0, 1)},
    {"min_p", WRITING, RANGE(read_number, sampling.min_p, 0, 1)},
    {"top_k", WRITING, RANGE(read_count, sampling.top_k, -1, INT32_MAX)},
    {"presence_penalty", WRITING, RANGE(read_number, sampling.presence_penalty, -2, 2)},
    {"frequency_penalty", WRITING, RANGE(read_number, sampling.frequency_penalty, -2, 2)},
    {"repetition_penalty", WRITING, RANGE(read_number, sampling.repetition_penalty, 0.01, 100)},
    {"repeat_penalty", WRITING, RANGE(read_number, sampling.repetition_penalty, 0.01, 100)},
    {"logit_bias", WRITING, .read = read_biases},
    {"seed", WRITING, .read = read_seed},
    {"stop", WRITING, .read = read_stops},
    {"ignore_eos", WRITING, .read = read_flag, AT(ignore_eos)},
    {"stream", WRITING, .read = read_flag, AT(stream)},
    {"stream_options", WRITING, .read = read_stream_options},
    {"encoding_format", TD_ASK_EMBEDDINGS, .read = read_encoding},
    {"dimensions", TD_ASK_EMBEDDINGS, .read = read_dimensions},
    /* Clients send these as they come, at their defaults. */
    {"n", WRITING, ONLY("1")},
    {"best_of", TD_ASK_COMPLETION, ONLY("1")},
    {"echo", TD_ASK_COMPLETION, ONLY("false")},
    {"suffix", TD_ASK_COMPLETION, ONLY("\"\"")},
    {"logprobs", WRITING, ONLY("false")},
    {"top_logprobs", TD_ASK_CHAT, ONLY("0")},
    {"response_format", TD_ASK_CHAT, ONLY("{\"type\": \"text\"}")},
    {"tools", TD_ASK_CHAT, ONLY("[]")},
    {"tool_choice", TD_ASK_CHAT, ONLY("\"none\"")},
    {"store", TD_ASK_CHAT, ONLY("false")},
    /* The first has chosen this worker. The others are labels, which change no answer. */
    {"model", ANY, .read = NULL},
    {"user", ANY, .read = NULL},
    {"metadata", ANY, .read = NULL},
    {"safety_identifier", ANY, .read = NULL},
    {"prompt_cache_key", ANY, .read = NULL},
};

void td_ask_init(td_ask *ask, td_ask_kind kind) {
    *ask = (td_ask){.kind = kind,
                    .max_tokens = kind == TD_ASK_COMPLETION ? 16 : 0, /* as at OpenAI */
                    .sampling = {.temperature = 1, .top_p = 1, .repetition_penalty = 1}};
    td_random_bytes(&ask->sampling.random, sizeof ask->sampling.random);
}

void td_ask_fini(td_ask *ask) {
    json_decref(ask->document);
    td_arena_fini(&ask->arena);
}

void td_ask_drop_texts(td_ask *ask) {
    for (size_t i = 0; i < ask->stop_count; i++)
        ask->stops[i] = td_arena_copy(&ask->arena, ask->stops[i]);
    json_decref(ask->document);
    ask->document = NULL;
    ask->prompt_count = ask->message_count = 0;
}

static bool read_parameter(reading *r, const char *name) {
    for (r->row = parameters; r->row < parameters + TD_COUNT(parameters); r->row++)
        if (r->row->kinds & r->ask->kind && strcmp(r->row->name, name) == 0)
            return !r->row->read || r->row->read(r);
    return td_complain(r->why, name, "unsupported_parameter",
                       "'%.100s' is not supported on this route; leave it out", name);
}

bool td_ask_read(td_ask *ask, td_str json, const td_plugin_language *model, td_complaint *why) {
    if (json.len > TD_MAX_ASK_BYTES)
        return td_complain(why, "", NULL, "The body has %zu bytes, and the limit is %d", json.len,
                           TD_MAX_ASK_BYTES);
    if (td_json_skim_containers(json) > TD_MAX_ASK_CONTAINERS)
        return td_complain(why, "", NULL,
                           "The body has over %d objects and lists, which is the limit",
                           TD_MAX_ASK_CONTAINERS);
    td_error syntax;
    ask->document = td_json_load(json, JSON_ALLOW_NUL, &syntax);
    if (!json_is_object(ask->document))
        return td_complain(why, "", NULL, "The body must be a JSON object%s%s",
                           ask->document ? "" : ": ", ask->document ? "" : syntax.message);
    reading r = {.ask = ask, .model = model, .why = why};
    const char *name = NULL;
    json_object_foreach(ask->document, name, r.value) {
        if (!json_is_null(r.value) && !read_parameter(&r, name)) return false;
    }
    const char *needed = td_ask_subject(ask);
    return ask->prompt_count || ask->message_count ||
           td_complain(why, needed, "missing_required_parameter", "'%s' is required", needed);
}

const char *td_ask_subject(const td_ask *ask) {
    if (ask->kind == TD_ASK_CHAT) return "messages";
    return ask->kind == TD_ASK_COMPLETION ? "prompt" : "input";
}
