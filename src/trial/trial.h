/* The real server, in a child process, with one model. It listens only on a private
 * socket, and writes no keys, logs or snapshots, so it can run beside the server in production. */
#pragma once

#include <sys/types.h>

#include "model/load.h"
#include "trial/client.h"
#include "trial/command.h"

typedef struct {
    pid_t pid;
    char *socket;
    int folder_fd;
} td_trial;

/* A value that beats every other source. */
typedef struct {
    td_setting id;
    const char *text;
} td_imposed;

/* Whether a worker has loaded the model; if not, the log says why. Call `td_trial_stop` either way.
 * The caller must have no threads. */
bool td_trial_start(td_trial *t, const td_trial_command *command, const td_load_args *model,
                    const td_imposed *imposed, size_t count);
/* `call->url` is a path here. */
bool td_trial_call(const td_trial *t, td_call call, td_answer *answer, td_error *err);
/* A new reference to the answer, or NULL. */
json_t *td_trial_get(const td_trial *t, const char *path);
/* A new reference to the model's description, or NULL. */
json_t *td_trial_describe(const td_trial *t);
/* A new string: the path of that model's predictions. */
char *td_trial_route(const json_t *description);
/* Afterwards all of its log is written. */
void td_trial_stop(td_trial *t);
