/* torchd models and torchd predict. A program of their own, so that the server never loads libcurl.
 * Its first argument is the command's name. */
#include <curl/curl.h>

#include "cli/cli.h"
#include "remote/commands.h"

int main(int argc, char **argv) {
    if (argc < 2 || curl_global_init(CURL_GLOBAL_DEFAULT) != 0) return TD_EXIT_USAGE;
    bool predicts = strcmp(argv[1], td_commands[TD_COMMAND_PREDICT].name) == 0;
    td_cli_enter(predicts ? TD_COMMAND_PREDICT : TD_COMMAND_MODELS);
    td_arguments a;
    int status = 0;
    if (td_cli_read(&a, argc - 2, argv + 2, &status))
        status = predicts ? td_remote_predict(&a) : td_remote_models(&a);
    td_arguments_fini(&a);
    curl_global_cleanup();
    return td_cli_leave(status);
}
