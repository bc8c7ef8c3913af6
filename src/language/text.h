/* From tokens' bytes to text that may be sent: whole UTF-8 characters, and nothing of a stop string
 * or after one. What might yet become either is held back. */
#pragma once

#include "base/buf.h"

/* Set the first two; the rest starts as zeros. */
typedef struct {
    const td_str *stops; /* none is empty */
    size_t stop_count;
    td_buf held;
    td_buf ready; /* the caller may empty it */
} td_text_stream;

/* False once a stop string is complete. */
bool td_text_stream_add(td_text_stream *t, td_str bytes);
/* No more will come. */
void td_text_stream_end(td_text_stream *t);
void td_text_stream_fini(td_text_stream *t);
