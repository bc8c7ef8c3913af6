/* torchd compat link|unlink. Only an environment's own interpreter knows where its commands and
 * packages are, so this hands over to a script. */
#include <stdlib.h>

#include "cli/cli.h"
#include "model/host.h"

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

int td_cli_compat(const char *command, int argc, char **argv) {
    (void)command;
    for (int i = 0; i < argc; i++) {
        if (strcmp(argv[i], "--help") != 0 && strcmp(argv[i], "-h") != 0) continue;
        td_cli_help(TD_DOOR_SERVE);
        return 0;
    }
    if (argc < 1 || argc > 2 || (strcmp(argv[0], "link") != 0 && strcmp(argv[0], "unlink") != 0))
        return td_cli_usage_error("compat takes link or unlink, and at most one environment");
    td_error err;
    char *python = find_python(argc == 2 ? argv[1] : "python3", &err);
    char *lib = python ? td_find_lib_dir(&err) : NULL;
    /* -I: what the current folder and PYTHONPATH hold is no part of the environment. */
    int status = lib ? td_cli_become_script(python, "-I", "python/torchd_compat.py", 2,
                                            (char *[]){argv[0], lib})
                     : td_cli_fail("%s", err.message);
    free(python);
    free(lib);
    return status;
}
