/* The real server, in a child process, with one model and one worker. It listens only on a private
 * socket, and writes no keys, logs or snapshots, so it can run beside the server in production. */
#pragma once

#include <sys/types.h>

#include "check/client.h"
#include "model/load.h"

typedef struct {
    pid_t pid;
    char *socket;
    int folder_fd;
} td_trial;

/* Whether the model has loaded; if not, the log says why. Call `td_trial_stop` either way.
 * `command` is torchd's argv[0]. The caller must have no threads. */
bool td_trial_start(td_trial *t, const char *command, const td_load_args *model,
                    const char *folder);
/* `call->url` is a path here. */
bool td_trial_call(const td_trial *t, td_call call, td_answer *answer, td_error *err);
/* A new reference to the answer, or NULL. */
json_t *td_trial_get(const td_trial *t, const char *path);
/* Afterwards all of its log is written. */
void td_trial_stop(td_trial *t);
