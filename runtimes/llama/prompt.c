#include "prompt.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "catch.h"

enum { MARK_BYTES = 16, SHORT_TEXT_BYTES = 2048, STACK_BYTES_PER_BYTE = 1024 };

/* No UTF-8 holds this byte. Two of them, around a message's number, stand in for its content. */
#define MARK '\xFF'

typedef struct {
    int32_t *ids;
    size_t count, room;
} token_list;

typedef enum { AS_TEXT = 0, WITH_CONTROL_TOKENS = 1, WITH_START_AND_END = 2 } reading;

typedef struct {
    const lcpp_model *model;
    td_plugin_bytes text;
    reading how;
    int32_t *ids, room;
    int32_t added; /* or minus the room that it takes */
    lcpp_outcome outcome;
    char thrown[128];
} tokenizing;

static void call_tokenizer(void *data) {
    tokenizing *t = data;
    t->added = t->model->api.llama_tokenize(t->model->vocabulary, t->text.ptr, (int32_t)t->text.len,
                                            t->ids, t->room, t->how & WITH_START_AND_END,
                                            t->how & WITH_CONTROL_TOKENS);
}

/* A SentencePiece vocabulary with no tokens for bytes throws on any character that it lacks. */
static void *tokenize(void *data) {
    tokenizing *t = data;
    t->outcome = lcpp_catch(call_tokenizer, t, t->thrown, sizeof t->thrown);
    return NULL;
}

/* Many tokenizers split text with std::regex, which recurses for each character of a word: one long
 * word would overflow the worker's stack. Only such a word touches more than the top of this one.
 * Returns an errno. */
static int tokenize_on_deep_stack(tokenizing *t) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int error = pthread_attr_setstacksize(&attributes, t->text.len * STACK_BYTES_PER_BYTE);
    if (!error) error = pthread_create(&thread, &attributes, tokenize, t);
    pthread_attr_destroy(&attributes);
    return error ? error : pthread_join(thread, NULL);
}

/* By doubling, since the host frees nothing until the call has ended. */
static void make_room(td_plugin_host *host, token_list *list, size_t more) {
    if (list->ids && list->room - list->count >= more) return;
    list->room = 2 * list->room + more;
    int32_t *ids = host->allocate(host, list->room * sizeof *ids);
    if (list->count) memcpy(ids, list->ids, list->count * sizeof *ids);
    list->ids = ids;
}

static td_plugin_status append(lcpp_model *m, token_list *list, td_plugin_bytes text, reading how) {
    td_plugin_host *host = m->api.host;
    /* Few texts have more tokens than bytes. A try with too little room tells how much it takes. */
    for (int32_t room = (int32_t)text.len + 8;;) {
        make_room(host, list, (size_t)room);
        tokenizing t = {
            .model = m, .text = text, .how = how, .ids = list->ids + list->count, .room = room};
        int error = 0;
        if (text.len <= SHORT_TEXT_BYTES)
            tokenize(&t);
        else
            error = tokenize_on_deep_stack(&t);
        if (error)
            return host->fail(host, TD_PLUGIN_FAILED,
                              "cannot start a thread to tokenize %zu bytes: %s", text.len,
                              strerror(error));
        if (t.outcome == LCPP_RAN_OUT_OF_MEMORY)
            return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory to tokenize %zu bytes",
                              text.len);
        if (t.outcome == LCPP_THREW)
            return host->fail(host, TD_PLUGIN_BAD_INPUT,
                              "The text cannot be tokenized (%s). Leave out the characters that "
                              "the model's vocabulary lacks",
                              t.thrown);
        int32_t added = t.added;
        if (added >= 0) {
            list->count += (size_t)added;
            return TD_PLUGIN_OK;
        }
        if (added == INT32_MIN || -added <= room) return lcpp_fail(&m->api, "cannot tokenize");
        room = -added;
    }
}

static void hand_over(const lcpp_model *m, token_list list, const int32_t **tokens, size_t *count) {
    /* Templates and prompts may spell out the start mark, which the tokenizer adds too. */
    int32_t start = m->api.llama_vocab_bos(m->vocabulary);
    bool twice = list.count > 1 && list.ids[0] == start && list.ids[1] == start &&
                 m->api.llama_vocab_get_add_bos(m->vocabulary);
    *tokens = twice ? list.ids + 1 : list.ids;
    *count = list.count - twice;
}

td_plugin_status lcpp_tokenize(void *model, td_plugin_bytes text, const int32_t **tokens,
                               size_t *count) {
    token_list list = {0};
    td_plugin_status status = append(model, &list, text, WITH_CONTROL_TOKENS | WITH_START_AND_END);
    hand_over(model, list, tokens, count);
    return status;
}

static bool is_control(const lcpp_model *m, int32_t token) {
    return m->api.llama_vocab_is_control(m->vocabulary, token) ||
           m->api.llama_vocab_is_eog(m->vocabulary, token);
}

void lcpp_learn_control_tokens(lcpp_model *m) {
    for (int32_t token = 0; token < (int32_t)m->language.vocabulary_size; token++) {
        if (!is_control(m, token)) continue;
        int32_t len =
            m->api.llama_token_to_piece(m->vocabulary, token, m->piece, sizeof m->piece, 0, true);
        const unsigned char *text = (const unsigned char *)m->piece;
        if (len < 0)
            memset(m->control_starts, true, sizeof m->control_starts); /* too long to see */
        if (len == 1) memset(m->control_starts[text[0]], true, sizeof *m->control_starts);
        if (len > 1) m->control_starts[text[0]][text[1]] = true;
    }
}

/* Spares most messages from being tokenized twice. */
static bool may_spell_control(const lcpp_model *m, td_plugin_bytes text) {
    const unsigned char *bytes = (const unsigned char *)text.ptr;
    for (size_t i = 0; i < text.len; i++)
        if (m->control_starts[bytes[i]][i + 1 < text.len ? bytes[i + 1] : 0]) return true;
    return false;
}

/* Whether the tokenizer would read more than text into it, such as the end of a turn. */
static bool spells_control(lcpp_model *m, td_plugin_bytes text) {
    if (memchr(text.ptr, '\0', text.len)) return true;
    if (!may_spell_control(m, text)) return false;
    token_list list = {0};
    if (append(m, &list, text, WITH_CONTROL_TOKENS)) return true;
    for (size_t i = 0; i < list.count; i++)
        if (is_control(m, list.ids[i])) return true;
    return false;
}

static const char *content_or_mark(lcpp_model *m, td_plugin_bytes content, size_t index) {
    char *text = m->api.host->allocate(m->api.host, content.len + MARK_BYTES);
    if (spells_control(m, content))
        snprintf(text, MARK_BYTES, "%c%u%c", MARK, (unsigned)index, MARK);
    else
        snprintf(text, content.len + 1, "%.*s", (int)content.len, content.ptr);
    return text;
}

td_plugin_status lcpp_tokenize_chat(void *model, const td_plugin_message *const *messages,
                                    size_t message_count, const int32_t **tokens, size_t *count) {
    lcpp_model *m = model;
    td_plugin_host *host = m->api.host;
    if (!m->chat_template) return host->fail(host, TD_PLUGIN_BAD_INPUT, "%s", m->why_no_chat);
    lcpp_message *chat = host->allocate(host, message_count * sizeof *chat);
    for (size_t i = 0; i < message_count; i++)
        chat[i] = (lcpp_message){messages[i]->role, content_or_mark(m, messages[i]->content, i)};
    int32_t len =
        m->api.llama_chat_apply_template(m->chat_template, chat, message_count, true, 0, 0);
    if (len < 0) return lcpp_fail(&m->api, "cannot apply the chat template");
    char *text = host->allocate(host, (size_t)len + 1);
    m->api.llama_chat_apply_template(m->chat_template, chat, message_count, true, text, len + 1);

    /* Some tokenizers would add an end mark too, just where the answer is to begin. */
    int32_t start = m->api.llama_vocab_bos(m->vocabulary);
    token_list list = {&start, start >= 0 && m->api.llama_vocab_get_add_bos(m->vocabulary), 1};
    td_plugin_status status = TD_PLUGIN_OK;
    while (!status) {
        char *mark = strchrnul(text, MARK);
        status =
            append(m, &list, (td_plugin_bytes){text, (size_t)(mark - text)}, WITH_CONTROL_TOKENS);
        if (status || !*mark) break;
        size_t index = strtoul(mark + 1, &text, 10);
        if (index >= message_count || *text++ != MARK) break;
        status = append(m, &list, messages[index]->content, AS_TEXT);
    }
    if (!status) hand_over(m, list, tokens, count);
    return status;
}
