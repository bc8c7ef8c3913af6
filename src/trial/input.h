/* The bodies of requests, as a command line names them. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* "-" is standard input. `body` is the caller's to free either way. */
bool td_input_read(const char *path, td_buf *body, td_error *err);
bool td_input_check_type(const char *type, td_error *err);
/* The content type to send, or NULL for none. `given` may be NULL. */
const char *td_input_type(const char *given, const char *path);
