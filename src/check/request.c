#include "check/request.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_INPUT_BYTES = 1 << 30, READ_BYTES = 1 << 16 };

static bool read_input(td_check_input *input, td_error *err) {
    FILE *file = strcmp(input->path, "-") == 0 ? stdin : fopen(input->path, "rbe");
    for (size_t got = 1; file && got && input->body.len <= MAX_INPUT_BYTES; input->body.len += got)
        got = fread(td_buf_reserve(&input->body, READ_BYTES), 1, READ_BYTES, file);
    bool ok = (file && !ferror(file)) ||
              td_fail(err, TD_INVALID, "cannot read --input %s: %s", input->path, strerror(errno));
    if (file && file != stdin) fclose(file);
    return ok && (input->body.len <= MAX_INPUT_BYTES ||
                  td_fail(err, TD_TOO_LARGE, "--input %s is over 1 GiB", input->path));
}

static bool add_input(td_check_request *q, const char *value, td_error *err) {
    td_check_input *input = &q->inputs[q->input_count++];
    const char *equals = access(value, F_OK) == 0 ? NULL : strchr(value, '=');
    input->path = equals ? equals + 1 : value;
    if (equals) input->model = td_str_dup((td_str){value, (size_t)(equals - value)});
    return read_input(input, err);
}

static bool set_content_type(td_check_request *q, const char *value, td_error *err) {
    q->content_type = value;
    return !strpbrk(value, "\r\n") || td_fail(err, TD_INVALID, "--content-type must be one line");
}

static bool set_against(td_check_request *q, const char *value, td_error *err) {
    q->against = value;
    return td_str_starts_i(td_str_of(value), "http://") ||
           td_str_starts_i(td_str_of(value), "https://") ||
           td_fail(err, TD_INVALID, "--against takes a URL, such as http://127.0.0.1:8080");
}

static bool set_tolerance(td_check_request *q, const char *value, td_error *err) {
    char *end = NULL;
    q->tolerance = strtod(value, &end);
    return (*value && !*end && q->tolerance >= 0) ||
           td_fail(err, TD_INVALID, "--tolerance takes a number from 0 up, not '%s'", value);
}

static const struct {
    const char *flag;
    bool (*take)(td_check_request *q, const char *value, td_error *err);
} options[] = {
    {"--input", add_input},
    {"--content-type", set_content_type},
    {"--against", set_against},
    {"--tolerance", set_tolerance},
};

bool td_check_request_init(td_check_request *q, int *argc, char **argv, td_error *err) {
    *q = (td_check_request){.inputs = td_calloc((size_t)*argc + 1, sizeof *q->inputs),
                            .tolerance = 1e-5};
    int kept = 0;
    for (int i = 0; i < *argc; i++) {
        q->help |= strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0;
        td_str flag = {argv[i], strcspn(argv[i], "=")};
        size_t known = 0;
        while (known < TD_COUNT(options) && !td_str_is(flag, options[known].flag)) known++;
        if (known == TD_COUNT(options)) {
            argv[kept++] = argv[i];
            continue;
        }
        bool attached = flag.ptr[flag.len] == '=';
        if (!attached && ++i == *argc)
            return td_fail(err, TD_INVALID, "%s needs a value", flag.ptr);
        if (!options[known].take(q, attached ? flag.ptr + flag.len + 1 : argv[i], err))
            return false;
    }
    *argc = kept;
    return q->help || !q->against || q->input_count ||
           td_fail(err, TD_INVALID, "--against needs an --input to send to both servers");
}

void td_check_request_fini(td_check_request *q) {
    for (size_t i = 0; i < q->input_count; i++) {
        free(q->inputs[i].model);
        td_buf_fini(&q->inputs[i].body);
    }
    free(q->inputs);
}

const char *td_check_content_type(const td_check_request *q, const td_check_input *input) {
    if (q->content_type) return q->content_type;
    return td_str_ends_i(td_str_of(input->path), ".json") ? "application/json" : NULL;
}
