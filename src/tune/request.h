/* What `torchd bench` was asked to do, besides the arguments of a start. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum { TD_MAX_CHOICES = 16 };

/* Ascending, with no repeats. None means that the sweep chooses. */
typedef struct {
    unsigned values[TD_MAX_CHOICES];
    size_t count;
} td_choices;

typedef struct {
    const char *input, *content_type; /* the second may be NULL */
    td_buf body;
    td_choices workers, threads, batch_sizes;
    double p99_ms; /* infinite if none was given */
    double seconds;
} td_tune_request;

/* Takes its own flags out of `argv`, and reads the input. Call `_fini` whatever the result. */
bool td_tune_request_init(td_tune_request *q, int *argc, char **argv, td_error *err);
void td_tune_request_fini(td_tune_request *q);

/* False if there is no room. */
bool td_choices_add(td_choices *c, unsigned value);
