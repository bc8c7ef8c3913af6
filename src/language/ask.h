/* What a request asks of a language model, as read from the OpenAI API's JSON. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/error.h"
#include "language/sampler.h"

enum {
    TD_MAX_ASK_BYTES = 8 << 20,
    TD_MAX_ASK_CONTAINERS = 1 << 16, /* jansson makes over 200 bytes of a "{}" */
    TD_MAX_STOPS = 16,
    TD_MAX_STOP_BYTES = 256,
    TD_MAX_MESSAGES = 4096,
    TD_MAX_EMBEDDING_INPUTS = 2048,
};

typedef enum { TD_ASK_COMPLETION = 1, TD_ASK_CHAT = 2, TD_ASK_EMBEDDINGS = 4 } td_ask_kind;

/* Text, or else an array of token ids. */
typedef struct {
    td_str text;
    const json_t *ids;
} td_prompt;

/* The request's fault, with what OpenAI's errors have beside a message. */
typedef struct {
    td_error err;
    char param[64];   /* or "" */
    const char *code; /* or NULL */
} td_complaint;

typedef struct {
    td_ask_kind kind;
    json_t *document;
    td_arena arena; /* these two own what the rest points to */
    td_prompt *prompts;
    size_t prompt_count;
    td_plugin_message *messages;
    size_t message_count;
    int64_t max_tokens; /* 0 for as many as fit */
    bool stream, include_usage, ignore_eos, base64;
    td_sampling sampling;
    td_str stops[TD_MAX_STOPS];
    size_t stop_count;
} td_ask;

/* With the defaults of its kind. */
void td_ask_init(td_ask *ask, td_ask_kind kind);
void td_ask_fini(td_ask *ask);
/* Whatever is not supported is refused by name. */
bool td_ask_read(td_ask *ask, td_str json, const td_plugin_language *model, td_complaint *why);
/* Once it is tokenized: frees the parsed JSON, which can be twenty times the size of its text. */
void td_ask_drop_texts(td_ask *ask);

/* The name of the parameter that holds its text. */
const char *td_ask_subject(const td_ask *ask);

/* Returns false. */
bool td_complain(td_complaint *why, const char *param, const char *code, const char *format, ...)
    TD_PRINTF(4, 5);

/* messages.c */
bool td_ask_read_messages(td_ask *ask, const json_t *messages, td_complaint *why);

static inline td_str td_text_of(const json_t *string) {
    return (td_str){json_string_value(string), json_string_length(string)};
}
