/* The commands. Each takes the arguments after its own name, and returns the exit status. */
#pragma once

#include "config/settings.h"
#include "usage/arguments.h"

/* The argument by which its server's process is known. */
#define TD_TORCHSERVE_MAIN_CLASS "org.pytorch.serve.ModelServer"

enum { TD_EXIT_FAILURE = 1, TD_EXIT_USAGE = 2 };

/* `command` is argv[0]. */
int td_cli_serve(const char *command, int argc, char **argv);
/* TorchServe's command line: --start and --stop. */
int td_cli_torchserve(const char *command, int argc, char **argv);
int td_cli_model_archiver(const char *command, int argc, char **argv);
int td_cli_workflow_archiver(const char *command, int argc, char **argv);
/* Puts TorchServe's commands and packages into a Python environment, or takes them out. */
int td_cli_compat(const char *command, int argc, char **argv);
/* Prints the effective settings and their sources. */
int td_cli_config(const char *command, int argc, char **argv);
int td_cli_help(const char *command, int argc, char **argv);
int td_cli_completion(const char *command, int argc, char **argv);
int td_cli_reference(const char *command, int argc, char **argv);

/* Both replace this process with a file of lib/torchd, or else report why not and return the exit
 * status. A program's first argument is `command`; `flags` is one word, for the interpreter. */
int td_cli_become_program(const char *program, const char *command, int argc, char **argv);
int td_cli_become_script(const char *python, const char *flags, const char *script, int argc,
                         char *const *argv);

/* Says which command this process is, for its help and its errors, and allows progress bars. First
 * in a program's `main`. */
void td_cli_enter(td_command_id id);
const td_command *td_cli_command(void);
/* Last in `main`: returns `status`, unless standard output could not be written. */
int td_cli_leave(int status);
void td_cli_print_help(void);
/* Reads the line of a command that takes no settings. False if the command is over already, with
 * `status`: after --help or a usage error. Call `td_arguments_fini` either way. */
bool td_cli_read(td_arguments *a, int argc, char **argv, int *status);
/* Whether the binary was called by TorchServe's name, and so must print what scripts expect. */
bool td_cli_is_torchserve(void);

typedef struct {
    td_door door;
    td_settings settings;
    int argc;
    char **argv;
    char **positional;
    size_t positional_count;
} td_invocation;

/* Reads the flags. False if the command is over already, with `status`: after --help, --version or
 * a usage error. Call `td_invocation_fini` either way. */
bool td_invocation_parse(td_invocation *in, td_door door, int argc, char **argv, int *status);
/* Adds the properties file, the environment and the newest snapshot, and takes the secrets out of
 * the environment, since a model's code may run below. Reports its own errors. */
bool td_invocation_configure(td_invocation *in);
/* For a server that takes real traffic: the platform has its say too, and the secrets stay. */
bool td_invocation_configure_server(td_invocation *in);
void td_invocation_fini(td_invocation *in);

/* Both print to standard error, and return the exit status. As `torchserve`, a failure goes to
 * standard output. */
int td_cli_usage_error(const char *format, ...) TD_PRINTF(1, 2);
int td_cli_fail(const char *format, ...) TD_PRINTF(1, 2);
/* The first of these for TD_INVALID, and else the second. */
int td_cli_report(const td_error *err);
