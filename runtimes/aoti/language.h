/* A compiled llama as a language model. It takes one sequence's tokens, of shape [1, N], and has no
 * cache, so each sequence in turn is read again from its start for every token. */
#pragma once

#include "../llama2c/vocabulary.h"
#include "model.h"

/* All zeros may be given to `_fini`, and so may one that failed. */
typedef struct {
    aoti_model *model;
    llama2c_vocabulary vocabulary;
    td_dtype dtype;
} aoti_language;

/* The plug-in's state must start with `language`. */
td_plugin_status aoti_language_declare(aoti_language *language, aoti_model *model,
                                       const td_plugin_language_options *options);
void aoti_language_fini(aoti_language *language);
