/* torch-model-archiver, which is also `torchd archive`. */
#include <stdlib.h>

#include "base/fs.h"
#include "base/json.h"
#include "cli/archiver.h"
#include "cli/cli.h"

enum {
    NAME,
    SERIALIZED_FILE,
    MODEL_FILE,
    HANDLER,
    EXTRA_FILES,
    KEEP_PATHS,
    RUNTIME,
    EXPORT_PATH,
    FORMAT,
    FORCE,
    VERSION,
    REQUIREMENTS_FILE,
    CONFIG_FILE,
    OPTION_COUNT,
};

/* clang-format off */
static const td_option options[OPTION_COUNT] = {
    [NAME] = {.flag = "--model-name", .metavar = "NAME", .required = true,
        .help = "The name of the model and of its archive"},
    [SERIALIZED_FILE] = {.flag = "--serialized-file", .metavar = "FILE",
        .help = "The weights, or an exported model"},
    [MODEL_FILE] = {.flag = "--model-file", .metavar = "FILE",
        .help = "The Python file with an eager model's class"},
    [HANDLER] = {.flag = "--handler", .metavar = "HANDLER", .required = true,
        .help = "A built-in handler's name, FILE.py, or FILE:FUNCTION"},
    [EXTRA_FILES] = {.flag = "--extra-files", .metavar = "LIST",
        .help = "Files, folders and glob patterns, separated by commas. Files, and what folders "
                "hold, go to the archive's root"},
    [KEEP_PATHS] = {.flag = "--keep-paths", .ours = true,
        .help = "Put each extra file and folder under its relative path instead"},
    [RUNTIME] = {.flag = "--runtime", .metavar = "RUNTIME", .choices = "python|python3|LSP",
        .help = "What runs the handler"},
    [EXPORT_PATH] = {.flag = "--export-path", .metavar = "DIR",
        .help = "Where to write; by default the current folder"},
    [FORMAT] = {.flag = "--archive-format", .metavar = "FORMAT",
        .choices = "default|zip-store|tgz|no-archive",
        .help = "NAME.mar, the same uncompressed, NAME.tar.gz, or a folder"},
    [FORCE] = {.flag = "--force", .letter = "-f",
        .help = "Replace an archive of the same name"},
    [VERSION] = {.flag = "--version", .letter = "-v", .metavar = "VERSION", .required = true,
        .help = "The model's version"},
    [REQUIREMENTS_FILE] = {.flag = "--requirements-file", .letter = "-r", .metavar = "FILE",
        .help = "The packages that the model needs, for pip"},
    [CONFIG_FILE] = {.flag = "--config-file", .letter = "-c", .metavar = "FILE",
        .help = "The model's YAML"},
};
/* clang-format on */

/* In the order of --archive-format's choices. */
static const struct {
    td_pack_format format;
    const char *suffix;
} formats[] = {
    {TD_PACK_ZIP, ".mar"},
    {TD_PACK_ZIP_STORE, ".mar"},
    {TD_PACK_TGZ, ".tar.gz"},
    {TD_PACK_FOLDER, ""},
};

static const char *const built_in_handlers[] = {
    "base_handler",    "image_classifier", "image_segmenter",
    "object_detector", "text_classifier",  "dali_image_classifier",
    "vllm_handler",    "trt_llm_handler",  "TorchScriptHandler",
};

static bool add_handler(td_contents *contents, json_t *model, const char *handler,
                        const char *suffix, td_error *err) {
    td_str base = td_base_name(handler);
    json_object_set_new(model, "handler", td_json_str(base));
    for (size_t i = 0; i < TD_COUNT(built_in_handlers); i++)
        if (strcmp(handler, built_in_handlers[i]) == 0) return true;
    int len = (int)(base.ptr - handler) + (int)strcspn(base.ptr, ":");
    bool is_whole = !handler[len] && td_str_ends_i(base, suffix);
    char *file = td_format("%.*s%s", len, handler, is_whole ? "" : suffix);
    bool ok = td_contents_add_file(contents, file, err) ||
              td_fail(err, err->code,
                      "%s\n--handler takes a built-in handler's name, FILE%s, or FILE:FUNCTION "
                      "without the %s",
                      err->message, suffix, suffix);
    free(file);
    return ok;
}

static bool collect(const td_option_value *v, td_contents *c, json_t *manifest, td_error *err) {
    json_t *model = json_pack("{ss}", "modelName", v[NAME].text);
    json_object_set_new(model, "modelVersion", td_json_text(v[VERSION].text));
    json_object_set_new(manifest, "runtime", json_string(v[RUNTIME].text));
    json_object_set_new(manifest, "model", model);
    const char *suffix = strcmp(v[RUNTIME].text, "LSP") == 0 ? ".so" : ".py"; /* C++ handlers */
    /* The original's order, which decides between files of one name. */
    return td_archiver_add(c, model, "modelFile", v[MODEL_FILE].text, err) &&
           td_archiver_add(c, model, "serializedFile", v[SERIALIZED_FILE].text, err) &&
           add_handler(c, model, v[HANDLER].text, suffix, err) &&
           td_contents_add_extras(c, v[EXTRA_FILES].text, v[KEEP_PATHS].text != NULL, err) &&
           td_archiver_add(c, model, "requirementsFile", v[REQUIREMENTS_FILE].text, err) &&
           td_archiver_add(c, model, "configFile", v[CONFIG_FILE].text, err);
}

int td_cli_model_archiver(const char *command, int argc, char **argv) {
    bool by_link = td_str_is(td_base_name(command), "torch-model-archiver");
    td_tool tool = {by_link ? "torch-model-archiver" : "torchd archive",
                    "Packs a model for torchd or TorchServe. The same files give the same bytes.",
                    options, OPTION_COUNT};
    td_option_value v[OPTION_COUNT];
    int status = 0;
    if (td_options_parse(&tool, argc, argv, v, &status))
        status = td_archiver_run(&(td_archiver_job){.kind = "model",
                                                    .title = "Model",
                                                    .name = v[NAME].text,
                                                    .suffix = formats[v[FORMAT].choice].suffix,
                                                    .export_path = v[EXPORT_PATH].text,
                                                    .force = v[FORCE].text != NULL,
                                                    .format = formats[v[FORMAT].choice].format,
                                                    .manifest_name = "MAR-INF/MANIFEST.json",
                                                    .archiver_version = TD_TORCHSERVE_VERSION,
                                                    .collect = collect,
                                                    .values = v});
    td_options_fini(&tool, v);
    return status;
}
