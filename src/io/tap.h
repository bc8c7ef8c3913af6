/* Copies a child's output to the log, line by line. Loop thread only. */
#pragma once

#include "base/buf.h"
#include "base/log.h"
#include "io/loop.h"

typedef struct {
    td_watch *watch; /* NULL when closed */
    int fd;
    td_level level;
    const char *label;
    td_buf line;
    char last_line[256]; /* the start of the last one that held text; stays after closing */
} td_tap;

/* Takes `fd`, and borrows `label`, which starts each line. */
void td_tap_open(td_tap *tap, td_loop *loop, int fd, td_level level, const char *label);
/* Logs what is still in the pipe first. Does nothing to a closed tap. */
void td_tap_close(td_tap *tap);
