/* torchd check hands over to a program of its own: see src/check. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"
#include "model/host.h"

int td_cli_check(const char *command, int argc, char **argv) {
    td_error err;
    char *lib = td_find_lib_dir(&err);
    if (!lib) return td_cli_fail("%s", err.message);
    char *program = td_format("%s/torchd-check", lib);
    char **args = td_calloc((size_t)argc + 3, sizeof *args);
    args[0] = program;
    args[1] = (char *)command;
    for (int i = 0; i < argc; i++) args[i + 2] = argv[i];
    execv(program, args);
    int status = td_cli_fail("cannot run %s: %s", program, strerror(errno));
    free(args);
    free(program);
    free(lib);
    return status;
}
