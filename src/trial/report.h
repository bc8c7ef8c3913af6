/* What the user reads, and the log that the command and its servers write meanwhile. */
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct {
    FILE *out;     /* the real standard output */
    FILE *journal; /* reads what is now written to descriptor 1: the log, as JSON lines */
    unsigned differences, failures;
} td_report;

bool td_report_open(td_report *r, const char *folder, td_error *err);
/* False if the report could not be written. */
bool td_report_close(td_report *r);

/* No text, whoever wrote it, can act on the terminal. */
void td_report_heading(td_report *r, const char *format, ...) TD_PRINTF(2, 3);
void td_report_line(td_report *r, const char *format, ...) TD_PRINTF(2, 3);
void td_report_difference(td_report *r, const char *format, ...) TD_PRINTF(2, 3);
void td_report_failure(td_report *r, const char *format, ...) TD_PRINTF(2, 3);
/* Up to `most_bytes` of it, if it is text. */
void td_report_body(td_report *r, td_str body, size_t most_bytes);

typedef enum {
    TD_SHOW_NOTHING,
    TD_SHOW_WARNINGS, /* the server's own */
    TD_SHOW_MODEL,    /* and its errors, and all that the model has printed */
} td_log_share;

/* Reports what has been logged since the last call. */
void td_report_log(td_report *r, td_log_share share);
