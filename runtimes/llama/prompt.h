/* From text and conversations to tokens. */
#pragma once

#include "model.h"

/* Once, before any chat. */
void lcpp_learn_control_tokens(lcpp_model *m);

/* As td_plugin_language has them. */
td_plugin_status lcpp_tokenize(void *model, td_plugin_bytes text, const int32_t **tokens,
                               size_t *count);
td_plugin_status lcpp_tokenize_chat(void *model, const td_plugin_message *const *messages,
                                    size_t message_count, const int32_t **tokens, size_t *count);
