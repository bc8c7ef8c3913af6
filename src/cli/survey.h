/* The settings and the machine as `torchd serve` would see them, for a command that serves none. */
#pragma once

#include "cli/cli.h"
#include "model/host.h"

typedef struct {
    td_invocation in;
    td_loop loop;
    td_host host;
    bool has_host;
} td_survey;

/* `argv` holds only flags. False if the command is over already, with `status`. Call `_fini`
 * either way, and do not move the survey. */
bool td_survey_init(td_survey *s, const char *command, int argc, char **argv, int *status);
void td_survey_fini(td_survey *s);
