#include "check/request.h"

#include <stdlib.h>
#include <unistd.h>

#include "trial/input.h"
#include "usage/arguments.h"

static bool add_input(void *request, const char *value, td_error *err) {
    td_check_request *q = request;
    td_check_input *input = &q->inputs[q->input_count++];
    const char *equals = access(value, F_OK) == 0 ? NULL : strchr(value, '=');
    input->path = equals ? equals + 1 : value;
    if (equals) input->model = td_str_dup((td_str){value, (size_t)(equals - value)});
    return td_input_read(input->path, &input->body, err);
}

static bool set_content_type(void *request, const char *value, td_error *err) {
    td_check_request *q = request;
    q->content_type = value;
    return td_input_check_type(value, err);
}

static bool set_against(void *request, const char *value, td_error *err) {
    td_check_request *q = request;
    q->against = value;
    return td_str_starts_i(td_str_of(value), "http://") ||
           td_str_starts_i(td_str_of(value), "https://") ||
           td_fail(err, TD_INVALID, "--against takes a URL, such as http://127.0.0.1:8080");
}

static bool set_tolerance(void *request, const char *value, td_error *err) {
    td_check_request *q = request;
    char *end = NULL;
    q->tolerance = strtod(value, &end);
    q->has_tolerance = value != td_commands[TD_COMMAND_CHECK].options[TD_CHECK_TOLERANCE].fallback;
    return (*value && !*end && q->tolerance >= 0) ||
           td_fail(err, TD_INVALID, "--tolerance takes a number from 0 up, not '%s'", value);
}

static td_option_taker *const takers[TD_CHECK_OPTION_COUNT] = {
    [TD_CHECK_INPUT] = add_input,
    [TD_CHECK_CONTENT_TYPE] = set_content_type,
    [TD_CHECK_AGAINST] = set_against,
    [TD_CHECK_TOLERANCE] = set_tolerance,
};

/* It is another server's, and the model that is checked must not find it, even under /proc. */
static char *take_key(void) {
    static const char name[] = "TORCHD_AGAINST_KEY";
    char *value = getenv(name);
    if (!value) return NULL;
    td_str trimmed = td_str_trim(td_str_of(value));
    char *key = trimmed.len ? td_str_dup(trimmed) : NULL;
    memset(value, 0, strlen(value));
    unsetenv(name);
    return key;
}

bool td_check_request_init(td_check_request *q, int *argc, char **argv, td_error *err) {
    *q = (td_check_request){.inputs = td_calloc((size_t)*argc + 1, sizeof *q->inputs),
                            .against_key = take_key()};
    if (!td_arguments_take_own(&td_commands[TD_COMMAND_CHECK], takers, q, argc, argv, err))
        return false;
    if (q->content_type && !q->input_count)
        return td_fail(err, TD_INVALID, "--content-type needs an --input, whose type it is");
    if (q->has_tolerance && !q->against)
        return td_fail(err, TD_INVALID, "--tolerance needs --against, a server to compare with");
    return !q->against || q->input_count ||
           td_fail(err, TD_INVALID, "--against needs an --input to send to both servers");
}

void td_check_request_fini(td_check_request *q) {
    for (size_t i = 0; i < q->input_count; i++) {
        free(q->inputs[i].model);
        td_buf_fini(&q->inputs[i].body);
    }
    free(q->inputs);
    free(q->against_key);
}
