#include "trial/input.h"

#include <errno.h>
#include <stdio.h>

enum { MAX_INPUT_BYTES = 1 << 30, READ_BYTES = 1 << 16 };

bool td_input_read(const char *path, td_buf *body, td_error *err) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    for (size_t got = 1; file && got && body->len <= MAX_INPUT_BYTES; body->len += got)
        got = fread(td_buf_reserve(body, READ_BYTES), 1, READ_BYTES, file);
    bool ok = (file && !ferror(file)) ||
              td_fail(err, TD_INTERNAL, "cannot read the input %s: %s", path, strerror(errno));
    if (file && file != stdin) fclose(file);
    return ok && (body->len <= MAX_INPUT_BYTES ||
                  td_fail(err, TD_TOO_LARGE, "the input %s is over 1 GiB", path));
}

bool td_input_check_type(const char *type, td_error *err) {
    return !strpbrk(type, "\r\n") || td_fail(err, TD_INVALID, "--content-type must be one line");
}

const char *td_input_type(const char *given, const char *path) {
    if (given) return given;
    return td_str_ends_i(td_str_of(path), ".json") ? "application/json" : NULL;
}
