#include "cli/survey.h"

bool td_survey_init(td_survey *s, const char *command, int argc, char **argv, int *status) {
    *s = (td_survey){0};
    if (!td_invocation_parse(&s->in, TD_DOOR_SERVE, argc, argv, status)) return false;
    td_error err;
    if (s->in.positional_count) {
        *status = td_cli_usage_error("unexpected '%s'", s->in.positional[0]);
    } else if (!td_invocation_configure(&s->in)) {
        *status = TD_EXIT_FAILURE;
    } else {
        td_loop_init(&s->loop);
        s->has_host = true;
        if (!td_host_init(&s->host, &s->loop, &s->in.settings, command, &err))
            *status = td_cli_fail("%s", err.message);
    }
    return *status == 0;
}

void td_survey_fini(td_survey *s) {
    if (s->has_host) {
        td_host_fini(&s->host);
        td_loop_fini(&s->loop);
    }
    td_invocation_fini(&s->in);
}
