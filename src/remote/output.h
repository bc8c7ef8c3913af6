/* Where an answer goes. A terminal gets only text, which cannot act on it. A plain file appears
 * once the answer is whole. Anything else gets the bytes as they come. */
#pragma once

#include "base/buf.h"
#include "base/draft.h"

typedef struct {
    int fd;
    const char *name;
    char *path; /* of a plain file, which `draft` becomes; or NULL */
    td_draft draft;
    bool is_terminal, in_mid_line;
    td_buf held; /* for a terminal: the start of a character or of CRLF */
} td_output;

/* NULL and "-" are standard output. Call `_fini` either way. */
bool td_output_open(td_output *o, const char *path, td_error *err);
/* TD_WITHDRAWN if the reader of a pipe has gone. */
bool td_output_write(td_output *o, td_str bytes, td_error *err);
bool td_output_complete(td_output *o, td_error *err);
/* Ends a terminal's line. */
void td_output_fini(td_output *o);
