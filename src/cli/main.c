#include <string.h>

#include "cli/cli.h"

static const struct {
    const char *name;
    int (*run)(const char *command, int argc, char **argv);
} commands[] = {
    {"serve", td_cli_serve},
    {"reference", td_cli_reference},
};

int main(int argc, char **argv) {
    if (argc < 2) {
        td_cli_help(TD_DOOR_SERVE);
        return TD_EXIT_USAGE;
    }
    for (size_t i = 0; i < TD_COUNT(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argv[0], argc - 2, argv + 2);
    return td_cli_torchserve(argv[0], argc - 1, argv + 1);
}
