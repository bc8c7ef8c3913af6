#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/guess.h"
#include "base/url.h"
#include "cli/cli.h"
#include "usage/completion.h"

/* A command is a function, or a program in lib/torchd. */
static const struct {
    int (*run)(const char *command, int argc, char **argv);
    const char *program;
    bool gets_own_name; /* and not torchd's, as its first argument */
} runners[TD_COMMAND_COUNT] = {
    [TD_COMMAND_SERVE] = {.run = td_cli_serve},
    [TD_COMMAND_TORCHSERVE] = {.run = td_cli_torchserve},
    [TD_COMMAND_MODELS] = {.program = "torchd-remote", .gets_own_name = true},
    [TD_COMMAND_PREDICT] = {.program = "torchd-remote", .gets_own_name = true},
    [TD_COMMAND_CHECK] = {.program = "torchd-check"},
    [TD_COMMAND_BENCH] = {.program = "torchd-bench"},
    [TD_COMMAND_EXPORT] = {.program = "torchd-export"},
    [TD_COMMAND_ARCHIVE] = {.run = td_cli_model_archiver},
    [TD_COMMAND_WORKFLOW_ARCHIVER] = {.run = td_cli_workflow_archiver},
    [TD_COMMAND_DOCTOR] = {.program = "torchd-doctor"},
    [TD_COMMAND_CONFIG] = {.run = td_cli_config},
    [TD_COMMAND_COMPAT] = {.run = td_cli_compat},
    [TD_COMMAND_COMPLETION] = {.run = td_cli_completion},
    [TD_COMMAND_REFERENCE] = {.run = td_cli_reference},
    [TD_COMMAND_HELP] = {.run = td_cli_help},
};

static int run(const td_command *c, const char *command, int argc, char **argv) {
    td_command_id id = (td_command_id)(c - td_commands);
    td_cli_enter(id);
    /* A link's parser finds --help in its turn, as the original's does. */
    if (!c->link && id != TD_COMMAND_HELP && td_arguments_ask_for_help(argc, argv)) {
        td_cli_print_help();
        return 0;
    }
    if (runners[id].run) return runners[id].run(command, argc, argv);
    return td_cli_become_program(runners[id].program, runners[id].gets_own_name ? c->name : command,
                                 argc, argv);
}

static int refuse(const char *word) {
    const char *guess = td_command_suggest(td_str_of(word));
    if (guess || !(strpbrk(word, "./=") || access(word, F_OK) == 0))
        return td_cli_usage_error("unknown command '%s'%s%s%s", word, TD_GUESS_ARG(guess));
    char *shown = td_hide_url_secrets(word);
    int status = td_cli_usage_error("unknown command '%s'; to serve a model, use 'torchd serve %s'",
                                    shown, shown);
    free(shown);
    return status;
}

static int dispatch(int argc, char **argv) {
    const td_command *c = argc ? td_command_linked(td_base_name(argv[0])) : NULL;
    if (c) return run(c, argv[0], argc - 1, argv + 1);
    if (argc < 2 || td_arguments_ask_for_help(1, argv + 1)) {
        c = argc > 2 ? td_command_topic(td_str_of(argv[2])) : NULL;
        if (c) td_cli_enter((td_command_id)(c - td_commands));
        td_cli_print_help();
        return argc < 2 ? TD_EXIT_USAGE : 0;
    }
    if (strcmp(argv[1], TD_COMPLETE_WORD) == 0) {
        td_print_completions(argc - 2, argv + 2);
        return 0;
    }
    if (argv[1][0] == '-')
        return run(&td_commands[TD_COMMAND_TORCHSERVE], argv[0], argc - 1, argv + 1);
    c = td_command_named(td_str_of(argv[1]));
    return c ? run(c, argv[0], argc - 2, argv + 2) : refuse(argv[1]);
}

int main(int argc, char **argv) {
    return td_cli_leave(dispatch(argc, argv));
}
