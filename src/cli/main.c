#include <string.h>

#include "base/fs.h"
#include "cli/cli.h"

typedef struct {
    const char *name;
    int (*run)(const char *command, int argc, char **argv);
} command;

/* The names of the links to this binary. */
static const command links[] = {
    {"torchserve", td_cli_torchserve},
    {"torch-model-archiver", td_cli_model_archiver},
    {"torch-workflow-archiver", td_cli_workflow_archiver},
};

static const command commands[] = {
    {"serve", td_cli_serve},   {"archive", td_cli_model_archiver}, {"config", td_cli_config},
    {"compat", td_cli_compat}, {"reference", td_cli_reference},
};

static const struct {
    const char *name, *program;
} programs[] = {
    {"check", "torchd-check"},
    {"bench", "torchd-bench"},
    {"export", "torchd-export"},
    {"doctor", "torchd-doctor"},
};

int main(int argc, char **argv) {
    for (size_t i = 0; argc > 0 && i < TD_COUNT(links); i++)
        if (td_str_is(td_base_name(argv[0]), links[i].name))
            return links[i].run(argv[0], argc - 1, argv + 1);
    if (argc < 2) {
        td_cli_help(TD_DOOR_SERVE);
        return TD_EXIT_USAGE;
    }
    for (size_t i = 0; i < TD_COUNT(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argv[0], argc - 2, argv + 2);
    for (size_t i = 0; i < TD_COUNT(programs); i++)
        if (strcmp(argv[1], programs[i].name) == 0)
            return td_cli_become_program(programs[i].program, argv[0], argc - 2, argv + 2);
    return td_cli_torchserve(argv[0], argc - 1, argv + 1);
}
