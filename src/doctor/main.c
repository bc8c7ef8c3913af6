/* torchd doctor. A program of its own, since it loads the runtimes' libraries. Its first argument
 * is the name that torchd was called by. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/survey.h"
#include "doctor/doctor.h"

static void report(const td_host *host) {
    puts("torchd " TORCHD_VERSION);
    td_error err;
    char *python = td_host_find_python(host, host->settings, &err);
    td_doctor_runtimes(host, python);
    if (python) {
        td_doctor_python(python);
    } else {
        puts("\nThe workers' Python");
        td_doctor_line("python", "missing: %s", err.message);
    }
    td_doctor_machine(host);
    free(python);
}

int main(int argc, char **argv) {
    if (argc < 2) return TD_EXIT_USAGE;
    td_cli_enter(TD_COMMAND_DOCTOR);
    td_survey survey;
    int status = 0;
    if (td_survey_init(&survey, argv[1], argc - 2, argv + 2, &status)) report(&survey.host);
    td_survey_fini(&survey);
    return td_cli_leave(status);
}
