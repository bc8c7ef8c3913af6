/* What `torchd check` was asked to do, besides the arguments of a start. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct {
    char *model; /* NULL if it is for every model */
    const char *path;
    td_buf body;
    bool sent;
} td_check_input;

typedef struct {
    td_check_input *inputs;
    size_t input_count;
    const char *content_type, *against; /* or NULL */
    char *against_key;                  /* likewise */
    double tolerance;
    bool has_tolerance; /* from the flag */
} td_check_request;

/* Takes its own flags out of `argv`, and reads the inputs. Call `_fini` whatever the result. */
bool td_check_request_init(td_check_request *q, int *argc, char **argv, td_error *err);
void td_check_request_fini(td_check_request *q);
