/* llama2.c's checkpoints, which llama.cpp runs once they are GGUF.
 *
 * The conversion goes to a file in memory at each load. That takes about as long as reading the
 * checkpoint, needs no disk, and leaves no cache to go stale. */
#pragma once

#include "api.h"

/* `*fd` gets the GGUF. `tokenizer` may be "", for the tokenizer.bin beside the checkpoint. */
td_plugin_status lcpp_convert_checkpoint(lcpp_api *api, const char *path, const char *tokenizer,
                                         int *fd);
