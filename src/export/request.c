#include "export/request.h"

#include "cli/cli.h"

/* clang-format off */
const td_option td_export_options[TD_EXPORT_OPTION_COUNT] = {
    [TD_EXPORT_FORMAT] = {.flag = "--format", .metavar = "FORMAT", .choices = "aoti|onnx",
        .help = "AOTInductor or ONNX"},
    [TD_EXPORT_INPUT] = {.flag = "--input", .metavar = "FILE",
        .help = "An example: a request for the handler, such as an image; or the model's inputs, "
                "batch first, as .npy, .npz or, with no handler, JSON"},
    [TD_EXPORT_SHAPE] = {.flag = "--shape", .metavar = "SHAPE",
        .help = "A random example instead: 1,3,224,224 or 'ids=1,16:int64;mask=1,16:int64'"},
    [TD_EXPORT_DYNAMIC_DIMS] = {.flag = "--dynamic-dims", .metavar = "LIST",
        .help = "The dimensions beside the batch that stay free, such as 1 for a text's length"},
    [TD_EXPORT_MAX_BATCH] = {.flag = "--max-batch", .metavar = "N",
        .help = "The most rows that an AOTInductor package takes [1024]"},
    [TD_EXPORT_TOLERANCE] = {.flag = "--tolerance", .metavar = "X",
        .help = "How far an output may differ, absolutely or relatively [1e-4; 1e-2 for 16 bits]"},
    [TD_EXPORT_HANDLER] = {.flag = "--handler", .metavar = "HANDLER",
        .help = "In place of MODEL's: a built-in handler's name, FILE.py, or none"},
    [TD_EXPORT_NAME] = {.flag = "--model-name", .metavar = "NAME",
        .help = "The name of the model and of the new archive; by default MODEL's"},
    [TD_EXPORT_VERSION] = {.flag = "--version", .letter = "-v", .metavar = "VERSION",
        .help = "By default MODEL's, or 1.0"},
    [TD_EXPORT_MODEL_FILE] = {.flag = "--model-file", .metavar = "FILE",
        .help = "The Python file with an eager model's class; MODEL is then its state dict"},
    [TD_EXPORT_EXTRA_FILES] = {.flag = "--extra-files", .metavar = "LIST",
        .help = "As for the archiver, where MODEL is no archive"},
    [TD_EXPORT_CONFIG_FILE] = {.flag = "--config-file", .letter = "-c", .metavar = "FILE",
        .help = "The model's YAML, where MODEL is no archive"},
    [TD_EXPORT_PATH] = {.flag = "--export-path", .metavar = "DIR",
        .help = "Where to write NAME.mar; by default the current folder"},
    [TD_EXPORT_FORCE] = {.flag = "--force", .letter = "-f",
        .help = "Replace an archive of the same name, unless it is MODEL"},
    [TD_EXPORT_PYTHON] = {.flag = "--python", .metavar = "PATH",
        .help = "The interpreter that converts; by default the workers'"},
    [TD_EXPORT_TS_CONFIG] = {.flag = "--ts-config", .metavar = "FILE",
        .help = "The server's config.properties, for its Python and its limits"},
};
/* clang-format on */

static const td_tool tool = {
    "torchd export MODEL",
    "Converts a PyTorch model, and writes an archive once the outputs agree. MODEL is an archive, "
    "a\nmodel folder, a TorchScript file, or the state dict of --model-file.",
    td_export_options, TD_EXPORT_OPTION_COUNT};

static bool takes_next(const char *arg) {
    for (const td_option *o = tool.options; o < tool.options + tool.count; o++) {
        bool by_prefix = strlen(arg) > 2 && strncmp(o->flag, arg, strlen(arg)) == 0;
        if (by_prefix || td_str_is(td_str_of(o->letter), arg)) return o->metavar != NULL;
    }
    return false;
}

bool td_export_request_init(td_export_request *r, int argc, char **argv, int *status) {
    r->model = NULL;
    for (int i = 0; !r->model && i < argc; i++) {
        if (argv[i][0] == '-') {
            i += takes_next(argv[i]);
            continue;
        }
        r->model = argv[i];
        for (argc--; i < argc; i++) argv[i] = argv[i + 1];
    }
    if (!td_options_parse(&tool, argc, argv, r->values, status)) return false;
    if (!r->model && !td_export_flag(r, TD_EXPORT_MODEL_FILE))
        *status = td_cli_usage_error("name a model to export");
    else if (td_export_flag(r, TD_EXPORT_INPUT) && td_export_flag(r, TD_EXPORT_SHAPE))
        *status = td_cli_usage_error("give --input or --shape, not both");
    return *status == 0;
}

void td_export_request_fini(td_export_request *r) {
    td_options_fini(&tool, r->values);
}
