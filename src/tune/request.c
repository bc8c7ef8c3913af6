#include "tune/request.h"

#include <math.h>
#include <stdlib.h>

#include "trial/input.h"
#include "tune/load.h"
#include "usage/arguments.h"

bool td_choices_add(td_choices *c, unsigned value) {
    size_t at = 0;
    while (at < c->count && c->values[at] < value) at++;
    if (at < c->count && c->values[at] == value) return true;
    if (c->count == TD_MAX_CHOICES) return false;
    memmove(c->values + at + 1, c->values + at, (c->count++ - at) * sizeof *c->values);
    c->values[at] = value;
    return true;
}

static bool read_choices(td_choices *c, const char *flag, const char *text, td_error *err) {
    td_str rest = td_str_of(text);
    do {
        int64_t value = 0;
        if (!td_str_to_int(td_str_trim(td_str_cut(&rest, ',')), &value) || value < 1 ||
            value > TD_MAX_CLIENTS || !td_choices_add(c, (unsigned)value))
            return td_fail(err, TD_INVALID,
                           "%s takes up to %d numbers from 1 to %d, such as 1,2,4; not '%s'", flag,
                           TD_MAX_CHOICES, TD_MAX_CLIENTS, text);
    } while (rest.len);
    return true;
}

static bool read_number(double *number, const char *flag, const char *text, double most,
                        td_error *err) {
    char *end = NULL;
    *number = strtod(text, &end);
    return (!*end && *number > 0 && *number <= most) ||
           td_fail(err, TD_INVALID,
                   "%s takes a number over 0 and up to %.0f, with no unit; not '%s'", flag, most,
                   text);
}

static bool set_input(void *request, const char *value, td_error *err) {
    td_tune_request *q = request;
    if (q->input) return td_fail(err, TD_INVALID, "give only one --input");
    q->input = value;
    return td_input_read(value, &q->body, err);
}

static bool set_content_type(void *request, const char *value, td_error *err) {
    ((td_tune_request *)request)->content_type = value;
    return td_input_check_type(value, err);
}

static bool set_p99(void *request, const char *value, td_error *err) {
    return read_number(&((td_tune_request *)request)->p99_ms, "--p99", value, 3600e3, err);
}

static bool set_seconds(void *request, const char *value, td_error *err) {
    return read_number(&((td_tune_request *)request)->seconds, "--seconds", value, 600, err);
}

static bool set_workers(void *request, const char *value, td_error *err) {
    return read_choices(&((td_tune_request *)request)->workers, "--workers", value, err);
}

static bool set_threads(void *request, const char *value, td_error *err) {
    return read_choices(&((td_tune_request *)request)->threads, "--threads", value, err);
}

static bool set_batch_sizes(void *request, const char *value, td_error *err) {
    return read_choices(&((td_tune_request *)request)->batch_sizes, "--batch-size", value, err);
}

static td_option_taker *const takers[TD_BENCH_OPTION_COUNT] = {
    [TD_BENCH_INPUT] = set_input,
    [TD_BENCH_CONTENT_TYPE] = set_content_type,
    [TD_BENCH_P99] = set_p99,
    [TD_BENCH_SECONDS] = set_seconds,
    [TD_BENCH_WORKERS] = set_workers,
    [TD_BENCH_THREADS] = set_threads,
    [TD_BENCH_BATCH_SIZE] = set_batch_sizes,
};

bool td_tune_request_init(td_tune_request *q, int *argc, char **argv, td_error *err) {
    *q = (td_tune_request){.p99_ms = INFINITY};
    return td_arguments_take_own(&td_commands[TD_COMMAND_BENCH], takers, q, argc, argv, err) &&
           (q->input || td_fail(err, TD_INVALID, "give a typical request's body as --input FILE"));
}

void td_tune_request_fini(td_tune_request *q) {
    td_buf_fini(&q->body);
}
