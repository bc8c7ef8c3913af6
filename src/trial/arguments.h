/* The flags that a command has besides those of a start, and the input files that they name. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct {
    const char *flag;
    bool (*take)(void *request, const char *value, td_error *err);
} td_own_flag;

/* Takes those flags out of `argv`, and leaves the rest. The table ends with a row of zeros. */
bool td_own_flags_take(const td_own_flag *flags, void *request, int *argc, char **argv,
                       td_error *err);
bool td_asks_for_help(int argc, char *const *argv);

/* "-" is standard input. `body` is the caller's to free either way. */
bool td_input_read(const char *path, td_buf *body, td_error *err);
bool td_input_check_type(const char *type, td_error *err);
/* The content type to send, or NULL for none. `given` may be NULL. */
const char *td_input_type(const char *given, const char *path);
