/* The server as a whole: wires the parts, runs until a signal, and drains. */
#pragma once

#include "model/load.h"

typedef struct {
    const td_settings *settings;
    const char *command; /* argv[0] */
    char *const *models; /* to load besides those of `load_models` */
    size_t model_count;
    const td_load_args *only_model; /* in place of all those; or NULL */
    int started_fd; /* gets one byte and is closed once the server has started; or -1 */
} td_server_args;

/* Returns the exit status. */
int td_server_run(const td_server_args *args);
