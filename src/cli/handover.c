/* The commands that are programs or scripts of their own, in lib/torchd. That keeps their libraries
 * out of the server. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"
#include "model/programs.h"

/* Runs `head`, whose word at `place` is a path below lib/torchd, and then `tail`. */
static int become(const char **head, size_t count, size_t place, int argc, char *const *tail) {
    td_error err;
    char *lib = td_find_lib_dir(&err);
    if (!lib) return td_cli_fail("%s", err.message);
    char **args = td_calloc(count + (size_t)argc + 1, sizeof *args);
    for (size_t i = 0; i < count; i++) args[i] = (char *)head[i];
    for (size_t i = 0; i < (size_t)argc; i++) args[count + i] = tail[i];
    args[place] = td_format("%s/%s", lib, head[place]);
    execv(args[0], args);
    int status = td_cli_fail("cannot run %s: %s", args[0], strerror(errno));
    free(args[place]);
    free(args);
    free(lib);
    return status;
}

int td_cli_become_program(const char *program, const char *command, int argc, char **argv) {
    return become((const char *[]){program, command}, 2, 0, argc, argv);
}

int td_cli_become_script(const char *python, const char *flags, const char *script, int argc,
                         char *const *argv) {
    return become((const char *[]){python, flags, script}, 3, 2, argc, argv);
}
