/* The `messages` of a chat request. */
#include "base/buf.h"
#include "language/ask.h"

static bool refuse(td_complaint *why, size_t index, const char *problem, const char *name) {
    return td_complain(why, "messages", "invalid_value", "messages[%zu]: %s%.100s", index, problem,
                       name);
}

static const char *role_of(td_str name) {
    static const char *const roles[] = {"system", "user", "assistant"};
    for (size_t i = 0; i < TD_COUNT(roles); i++)
        if (td_str_is(name, roles[i])) return roles[i];
    return td_str_is(name, "developer") ? roles[0] : NULL;
}

static bool join_parts(const json_t *parts, td_buf *text) {
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i), *words = json_object_get(part, "text");
        if (!td_str_is(td_text_of(json_object_get(part, "type")), "text") || !json_is_string(words))
            return false;
        if (i) td_buf_add_char(text, '\n');
        td_buf_add_str(text, td_text_of(words));
    }
    return json_is_array(parts);
}

static bool read_message(td_ask *ask, size_t index, json_t *message, td_complaint *why) {
    const char *role = role_of(td_text_of(json_object_get(message, "role"))), *key = NULL;
    if (!role) return refuse(why, index, "'role' must be system, developer, user or assistant", "");
    json_t *value = NULL;
    /* Clients hand back an answer's message whole, with its empty fields. */
    json_object_foreach(message, key, value) {
        bool empty = json_is_null(value) || (json_is_array(value) && !json_array_size(value));
        if (!empty && strcmp(key, "role") != 0 && strcmp(key, "content") != 0)
            return refuse(why, index, "only 'role' and 'content' are supported, not ", key);
    }
    const json_t *content = json_object_get(message, "content");
    td_str text = td_text_of(content);
    if (!json_is_string(content)) {
        td_buf joined = {0};
        bool is_text = join_parts(content, &joined);
        text = td_arena_copy(&ask->arena, td_buf_str(&joined));
        td_buf_fini(&joined);
        if (!is_text)
            return refuse(why, index, "'content' must be a text, or parts of the type text", "");
    }
    ask->messages[index] =
        (td_plugin_message){sizeof(td_plugin_message), role, {text.ptr, text.len}};
    return true;
}

bool td_ask_read_messages(td_ask *ask, const json_t *messages, td_complaint *why) {
    size_t count = json_array_size(messages);
    if (!count || count > TD_MAX_MESSAGES)
        return td_complain(why, "messages", "invalid_value",
                           "'messages' must be a list of 1 to %d messages", TD_MAX_MESSAGES);
    ask->messages = td_arena_alloc(&ask->arena, count * sizeof *ask->messages);
    for (size_t i = 0; i < count; i++)
        if (!read_message(ask, i, json_array_get(messages, i), why)) return false;
    ask->message_count = count;
    return true;
}
