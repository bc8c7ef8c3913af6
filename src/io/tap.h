/* Copies a child's output to the model log, line by line. Loop thread only. */
#pragma once

#include "base/buf.h"
#include "base/log.h"
#include "io/loop.h"

/* Returns true if it has dealt with the line, which then is not logged. */
typedef bool td_tap_filter(void *data, td_str line);

typedef struct {
    td_watch *watch; /* NULL when closed */
    int fd;
    td_level level;
    const char *label;
    td_tap_filter *filter;
    void *filter_data;
    td_buf line;
    char last_line[256]; /* the start of the last one that held text; stays after closing */
} td_tap;

/* Takes `fd`, and borrows `label`, which names each line's source. A `level` above TD_INFO means
 * standard error. */
void td_tap_open(td_tap *tap, td_loop *loop, int fd, td_level level, const char *label);
/* After each opening. */
void td_tap_filter_by(td_tap *tap, td_tap_filter *filter, void *data);
/* Logs what is still in the pipe first. Does nothing to a closed tap. */
void td_tap_close(td_tap *tap);
