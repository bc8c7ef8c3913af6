/* torch-model-archiver, which is also `torchd archive`. */
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/json.h"
#include "cli/archiver.h"
#include "cli/cli.h"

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
    json_t *model = json_pack("{ss}", "modelName", v[TD_MAR_NAME].text);
    json_object_set_new(model, "modelVersion", td_json_text(v[TD_MAR_VERSION].text));
    json_object_set_new(manifest, "runtime", json_string(v[TD_MAR_RUNTIME].text));
    json_object_set_new(manifest, "model", model);
    const char *suffix =
        strcmp(v[TD_MAR_RUNTIME].text, "LSP") == 0 ? ".so" : ".py"; /* C++ handlers */
    /* The original's order, which decides between files of one name. */
    return td_archiver_add(c, model, "modelFile", v[TD_MAR_MODEL_FILE].text, err) &&
           td_archiver_add(c, model, "serializedFile", v[TD_MAR_SERIALIZED_FILE].text, err) &&
           add_handler(c, model, v[TD_MAR_HANDLER].text, suffix, err) &&
           td_contents_add_extras(c, v[TD_MAR_EXTRA_FILES].text, v[TD_MAR_KEEP_PATHS].text != NULL,
                                  err) &&
           td_archiver_add(c, model, "requirementsFile", v[TD_MAR_REQUIREMENTS_FILE].text, err) &&
           td_archiver_add(c, model, "configFile", v[TD_MAR_CONFIG_FILE].text, err);
}

int td_cli_model_archiver(const char *command, int argc, char **argv) {
    /* The original says nothing, and scripts may count on that. */
    bool announces = isatty(STDOUT_FILENO) && !td_command_linked(td_base_name(command));
    td_arguments a;
    const td_option_value *v = a.values;
    int status = 0;
    if (td_cli_read(&a, argc, argv, &status))
        status =
            td_archiver_run(&(td_archiver_job){.kind = "model",
                                               .title = "Model",
                                               .name = v[TD_MAR_NAME].text,
                                               .suffix = formats[v[TD_MAR_FORMAT].choice].suffix,
                                               .export_path = v[TD_MAR_EXPORT_PATH].text,
                                               .announces = announces,
                                               .force = v[TD_MAR_FORCE].text != NULL,
                                               .format = formats[v[TD_MAR_FORMAT].choice].format,
                                               .manifest_name = "MAR-INF/MANIFEST.json",
                                               .archiver_version = TD_TORCHSERVE_VERSION,
                                               .collect = collect,
                                               .values = v});
    td_arguments_fini(&a);
    return status;
}
