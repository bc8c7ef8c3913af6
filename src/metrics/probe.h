/* A command that is run now and then for the lines that it prints. Loop thread only. */
#pragma once

#include "io/child.h"
#include "io/tap.h"

typedef struct {
    /* The caller sets these, and zeroes the rest. */
    td_loop *loop;
    td_reaper *reaper;
    const char *name;
    td_level failure_level;
    td_tap_filter *on_output, *on_errors; /* either may be NULL; what they leave is logged */
    void *data;

    td_child child;
    td_tap out, err;
    uint64_t started_us;
    bool failing; /* and the log has been told */
} td_probe;

/* While the last run goes on this only kills it, once that has taken 30 s. */
void td_probe_run(td_probe *p, char *const *argv, char *const *env, td_str input);
/* Kills it, and does not wait: a process can hang in a GPU's driver for good. */
void td_probe_fini(td_probe *p);
