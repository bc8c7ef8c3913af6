/* torchd compat link|unlink. Only an environment's own interpreter knows where its commands and
 * packages are, so this hands over to a script. */
#include <stdlib.h>

#include "cli/cli.h"
#include "model/host.h"
#include "model/programs.h"

static char *find_python(const char *environment, td_error *err) {
    td_settings settings;
    td_settings_init(&settings, TD_DOOR_SERVE);
    td_settings_set(&settings, TD_S_PYTHON, td_str_of(environment), TD_FROM_FLAG, err);
    char *python = td_host_find_python(&(td_host){0}, &settings, err);
    td_settings_fini(&settings);
    if (!python)
        td_fail(err, TD_INVALID, "found no Python at '%s'; name an environment or its interpreter",
                environment);
    return python;
}

static int run(char *action, const char *environment) {
    td_error err;
    char *lib = td_find_lib_dir(&err);
    char *python = lib && !environment ? td_default_python(NULL, lib) : NULL;
    if (lib && !python) python = find_python(environment ? environment : "python3", &err);
    /* -I: what the current folder and PYTHONPATH hold is no part of the environment. */
    int status = python ? td_cli_become_script(python, "-I", "python/torchd_compat.py", 2,
                                               (char *[]){action, lib})
                        : td_cli_fail("%s", err.message);
    free(python);
    free(lib);
    return status;
}

int td_cli_compat(const char *command, int argc, char **argv) {
    (void)command;
    td_arguments a;
    int status = 0;
    if (td_cli_read(&a, argc, argv, &status)) status = run(a.operands[0].text, a.operands[1].text);
    td_arguments_fini(&a);
    return status;
}
