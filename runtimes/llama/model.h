/* A model in llama.cpp, with the context that runs it. */
#pragma once

#include "api.h"

/* All zeros may be given to `_close`, and so may one that failed. */
typedef struct {
    lcpp_api api;
    struct llama_model *model;
    const struct llama_vocab *vocabulary;
    struct llama_context *context;
    struct llama_memory_i *memory; /* NULL for an encoder */
    struct llama_batch_ext *batch;
    bool from_checkpoint;
    td_plugin_language language; /* its sizes */
    char *chat_template;         /* NULL if it cannot chat */
    char why_no_chat[1280];
    bool control_starts[256][256]; /* the pairs of bytes with which control tokens start */
    char piece[1024];
} lcpp_model;

/* It must not move afterwards. */
td_plugin_status lcpp_model_open(lcpp_model *m, td_plugin_host *host,
                                 const td_plugin_load_args *args);
void lcpp_model_close(lcpp_model *m);
