#include "model/shortcut.h"

#include <stdlib.h>

#include "archive/runner.h"
#include "base/fs.h"
#include "base/log.h"

#define PRESET "image_classifier"

static const struct {
    td_setting id;
    const char *why;
} python_settings[] = {
    {TD_S_ENVELOPE, "it needs an envelope"},       {TD_S_CONTINUOUS, "it uses continuousBatching"},
    {TD_S_SEQUENCES, "it uses sequenceBatching"},  {TD_S_ASYNC, "it uses asyncCommunication"},
    {TD_S_PARALLEL_TYPE, "it has a parallelType"}, {TD_S_IPEX, "ipex_enable is on"},
};

static bool is_built_in(const td_package *p) {
    if (!td_str_is(td_str_of(p->handler), PRESET)) return false;
    /* The archive's own module of that name comes first. */
    char *file = td_format("%s/" PRESET ".py", p->dir), *folder = td_format("%s/" PRESET, p->dir);
    bool own = td_is_file(file) || td_is_dir(folder);
    free(file);
    free(folder);
    return !own;
}

static bool asks_to_compile(const json_t *pt2) {
    const json_t *compile = json_object_get(pt2, "compile");
    if (compile) return !json_is_false(json_object_get(compile, "enable"));
    return pt2 && !json_is_null(pt2) && !json_object_get(pt2, "export");
}

static const char *obstacle(const td_package *p, const td_settings *s, const char *runtime) {
    const char *profiler = getenv("ENABLE_TORCH_PROFILER");
    if (json_string_length(json_object_get(json_object_get(p->manifest, "model"), "modelFile")) ||
        !runtime || strcmp(runtime, TD_OWN_PLUGIN) == 0 || strcmp(runtime, TD_LLAMA) == 0)
        return "its model is no TorchScript, ONNX or AOTInductor file; torchd export makes one";
    for (size_t i = 0; i < TD_COUNT(python_settings); i++)
        if (td_enabled(s, python_settings[i].id)) return python_settings[i].why;
    if (asks_to_compile(json_object_get(p->config, "pt2"))) return "it asks for torch.compile";
    if ((profiler && *profiler) ||
        json_is_true(json_object_get(json_object_get(p->config, "handler"), "profile")))
        return "it is being profiled";
    if (p->requirements && td_enabled(s, TD_S_INSTALL_REQUIREMENTS))
        return "it has requirements of its own";
    return NULL;
}

void td_take_shortcut(td_package *p, const td_settings *s) {
    if (!is_built_in(p)) return;
    const char *runtime = td_native_runtime_of(p), *why_not = obstacle(p, s, runtime);
    bool wanted = td_enabled(s, TD_S_NATIVE_HANDLERS);
    if (why_not) {
        p->why = why_not;
        if (wanted) td_log(TD_INFO, "%s runs in Python: %s", p->name, why_not);
    } else if (!wanted) {
        p->why = "native_handlers is off";
        if (td_source_of(s, TD_S_NATIVE_HANDLERS) == TD_FROM_DEFAULT)
            td_log(TD_INFO, "%s could run with no Python, and faster: set native_handlers=true",
                   p->name);
    } else {
        p->native = runtime;
        p->preset = PRESET;
        p->why = "the built-in " PRESET " needs no Python for this file";
    }
}
