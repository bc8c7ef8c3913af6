/* Runs a program of ours that does one slow job for a model: a download or an install. The job is
 * JSON on its standard input, where no `ps` shows it, and its answer is JSON on descriptor 3.
 * Loop thread only. */
#pragma once

#include "model/host.h"

typedef struct td_helper td_helper;

typedef struct {
    const json_t *answer; /* NULL if it gave none; then `problem` says why */
    const char *problem;  /* the answer's "error", or how it ended; NULL after a success */
    bool timed_out;
    const char *last_lines; /* of its output */
} td_helper_result;

typedef struct {
    char *const *argv;
    const char *cwd;
    bool runs_model_code; /* and so gets no more of the environment than a worker does */
    const json_t *job;
    /* If not NULL, the lines that it writes on descriptor 4 go to the log under this name. Where
     * there are progress bars, each must be "BYTES TOTAL LABEL" instead, and moves one. */
    const char *progress_label;
    uint64_t timeout_us;
    /* Called once, later, when the process has ended. The helper is freed after it. */
    void (*done)(void *data, const td_helper_result *result);
    void *data;
} td_helper_args;

td_helper *td_helper_start(td_host *host, const td_helper_args *args, td_error *err);
/* `done` is still called. Accepts NULL. */
void td_helper_kill(td_helper *helper);
