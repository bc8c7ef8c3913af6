/* Bodies in gzip's or zlib's format, which HTTP and gRPC call gzip and deflate. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Reads either format, piece by piece. */
typedef struct td_inflater td_inflater;

td_inflater *td_inflater_new(void);
void td_inflater_free(td_inflater *z);
/* Adds what the piece stands for to `out`. Fails with TD_INVALID, or with TD_TOO_LARGE and no
 * message as soon as `out` is longer than `max_bytes`. */
bool td_inflate(td_inflater *z, td_str piece, td_buf *out, size_t max_bytes, td_error *err);
/* Fails unless the pieces so far were whole. */
bool td_inflate_end(const td_inflater *z, td_error *err);

typedef enum { TD_GZIP, TD_ZLIB } td_deflate_format;

/* Adds `bytes`, of which there are under 4 GiB, at the fastest level: about 20 ms for each MB. */
void td_deflate(td_str bytes, td_deflate_format format, td_buf *out);
