/* torchd help, torchd reference and torchd completion. */
#include "usage/pages.h"

#include "base/guess.h"
#include "cli/cli.h"
#include "usage/completion.h"

static int print_help(const td_arguments *a) {
    td_str word = td_str_of(a->operands[0].text);
    td_flag_share share = a->values[TD_HELP_ALL].text ? TD_ALL_FLAGS : TD_COMMON_FLAGS;
    const td_command *c = td_command_topic(word);
    if (!word.len && share == TD_ALL_FLAGS) c = &td_commands[TD_COMMAND_SERVE];
    if (c) {
        td_print_help(c, td_command_linked(word) != NULL, share);
    } else if (word.len) {
        const char *guess = td_command_suggest(word);
        return td_cli_usage_error("unknown command '%s'%s%s%s", word.ptr, TD_GUESS_ARG(guess));
    } else {
        td_print_overview();
    }
    return 0;
}

int td_cli_help(const char *command, int argc, char **argv) {
    (void)command;
    /* The overview lists --start among the commands. */
    for (int i = 0; i < argc; i++)
        if (strcmp(argv[i], "--start") == 0 || strcmp(argv[i], "--stop") == 0) argv[i] += 2;
    td_arguments a;
    int status = 0;
    if (td_cli_read(&a, argc, argv, &status)) status = print_help(&a);
    td_arguments_fini(&a);
    return status;
}

int td_cli_reference(const char *command, int argc, char **argv) {
    (void)command;
    /* In the order of its choices. */
    static void (*const pages[])(void) = {td_print_settings_page, td_print_commands_page,
                                          td_print_man_page};
    td_arguments a;
    int status = 0;
    if (td_cli_read(&a, argc, argv, &status)) pages[a.operands[0].choice]();
    td_arguments_fini(&a);
    return status;
}

int td_cli_completion(const char *command, int argc, char **argv) {
    (void)command;
    td_arguments a;
    int status = 0;
    if (td_cli_read(&a, argc, argv, &status))
        td_print_completion_script((td_shell)a.operands[0].choice);
    td_arguments_fini(&a);
    return status;
}
