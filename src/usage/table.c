/* The rows are in rows/, a file for each section of the overview. */
#include "base/mem.h"
#include "usage/commands.h"

/* A row's options, of which there must be `count`. */
#define OPTIONS(count, ...) \
    .options = (const td_option[count]){__VA_ARGS__}, .option_count = (count)

/* clang-format off */
const td_command td_commands[TD_COMMAND_COUNT] = {
#include "usage/rows/serving.def"
#include "usage/rows/calling.def"
#include "usage/rows/preparing.def"
#include "usage/rows/setting_up.def"
};

const char td_tagline[] = "serve PyTorch, ONNX and language models over HTTP and gRPC";

const char td_terminal_notes[] =
    "Work that lasts over half a second shows a progress bar on standard error, if that is a "
    "terminal and the command is in the foreground. The server shows one only with "
    "`--log-format plain`, the default of `torchd serve`.\n"
    "Colour goes only to a terminal. There, control characters in a server's or a model's text "
    "are shown as `\\xNN`.";

const td_definition td_exit_statuses[] = {
    {"0", "Success"},
    {"1", "The work failed: a file is missing, a model does not load, or a server refuses"},
    {"2", "The command line is wrong"},
    {"128+N", "Signal N ended it: 130 for Ctrl-C, 141 for a closed pipe. A server that drains on "
              "a signal exits with 0"},
    {0},
};

const td_definition td_command_variables[] = {
    {"TORCHD_INFERENCE_URL", "Where `torchd predict` calls, without `--url` or `--port`"},
    {"TORCHD_MANAGEMENT_URL", "The same for `torchd models`"},
    {"TORCHD_INFERENCE_KEY", "The key that the server wants for inference, and that "
                             "`torchd predict` sends"},
    {"TORCHD_MANAGEMENT_KEY", "The same for management and `torchd models`"},
    {"TORCHD_PYTHON", "The workers' interpreter"},
    {"NO_COLOR", "No colour, if it is set and not empty"},
    {"TERM", "No colour and no progress bar, if it is `dumb`"},
    {0},
};
/* clang-format on */
