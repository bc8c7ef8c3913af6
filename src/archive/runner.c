#include "archive/runner.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/json_load.h"
#include "base/log.h"
#include "base/sniff.h"

static const struct {
    const char *suffix, *runtime;
} native_files[] = {
    {".onnx", "onnx"},      {".pt2", "aoti"},
    {".pt", "torchscript"}, {".so", TD_OWN_PLUGIN}, /* or AOTInductor's older form */
    {".gguf", TD_LLAMA},    {".bin", TD_LLAMA},     /* llama2.c's checkpoints */
};

static bool is_python_file(const char *file) {
    return td_str_ends_i(td_str_of(file), ".py");
}

static bool is_onnx_file(const char *file) {
    return td_str_ends_i(td_str_of(file), ".onnx");
}

static bool is_handler_file(const char *name) {
    return td_str_is_i(td_str_of(name), "handler.py");
}

static const char *runtime_by_suffix(const char *file) {
    for (size_t i = 0; i < TD_COUNT(native_files); i++)
        if (td_str_ends_i(td_str_of(file), native_files[i].suffix)) return native_files[i].runtime;
    return NULL;
}

static bool is_native_file(const char *name) {
    return runtime_by_suffix(name) != NULL;
}

static bool is_bin_file(const char *name) {
    return td_str_ends_i(td_str_of(name), ".bin");
}

/* Any model may have a .bin beside it, so that is the last guess. */
static bool is_likely_model(const char *name) {
    bool is_later_part = strstr(name, "-of-0") && !strstr(name, "-00001-of-"); /* of a split GGUF */
    return is_native_file(name) && !is_bin_file(name) && !is_later_part;
}

static bool is_checkpoint(const char *name) {
    return is_bin_file(name) && !td_str_starts_i(td_str_of(name), "tok");
}

bool td_runs_alone(const char *file) {
    return is_python_file(file) || is_native_file(file);
}

bool td_holds_python(const char *dir) {
    td_listing listing;
    td_error ignored;
    td_list_dir(dir, &listing, &ignored);
    bool found = false;
    for (size_t i = 0; i < listing.count; i++) found |= is_python_file(listing.names[i]);
    td_listing_fini(&listing);
    return found;
}

td_str td_without_model_suffix(td_str name) {
    char *text = td_str_dup(name);
    const char *dot = strrchr(text, '.');
    if (td_runs_alone(text) && dot != text) name.len = (size_t)(dot - text);
    free(text);
    return name;
}

/* A library's exported names stand near its start, before its code and weights. */
static bool is_aoti_library(const td_package *p) {
    static const char symbol[] = "AOTInductorModelContainerRun";
    enum { SEARCHED_BYTES = 4 << 20 };
    char *path = td_package_path(p, p->model_file), *start = td_malloc(SEARCHED_BYTES);
    FILE *file = fopen(path, "rbe");
    size_t bytes = file ? fread(start, 1, SEARCHED_BYTES, file) : 0;
    bool found = memmem(start, bytes, symbol, sizeof symbol) != NULL;
    if (file) fclose(file);
    free(start);
    free(path);
    return found;
}

const char *td_native_runtime_of(const td_package *p) {
    const char *runtime = runtime_by_suffix(p->model_file);
    bool is_library = runtime && strcmp(runtime, TD_OWN_PLUGIN) == 0;
    return is_library && is_aoti_library(p) ? "aoti" : runtime;
}

/* The language models of TorchServe's examples are named in a file of their own. */
static bool read_llama_config(td_package *p, const char *path, td_error *err) {
    char *file = td_format("%s/config.json", p->dir);
    td_buf text = {0};
    bool is_text = td_read_text(file, &text, err);
    json_t *config = is_text ? td_json_load_named(td_buf_str(&text), 0, file, err) : NULL;
    const char *checkpoint = td_json_get_text(config, "checkpoint_path");
    const char *tokenizer = td_json_get_text(config, "tokenizer_path");
    bool needs_tokenizer = strcmp(p->preset, "LlamaCppHandler") != 0;
    bool ok = checkpoint && (tokenizer || !needs_tokenizer);
    if (!config && is_text) {
        td_fail(err, TD_INVALID_MODEL, "The config.json in %s is not JSON: %s", path, err->message);
    } else if (!ok) {
        td_fail(err, TD_INVALID_MODEL, "%s needs a config.json with checkpoint_path%s in %s%s",
                p->preset, needs_tokenizer ? " and tokenizer_path" : "", path,
                config ? "" : ": it is missing, or not text");
    } else {
        free(p->model_file);
        p->model_file = td_strdup(checkpoint);
        p->tokenizer_file = needs_tokenizer ? td_strdup(tokenizer) : NULL;
    }
    json_decref(config);
    td_buf_fini(&text);
    free(file);
    return ok;
}

/* TorchServe's C++ backend: `TorchScriptHandler`, or LIBRARY:CLASS. Ours is a bare LIBRARY. */
static bool choose_for_lsp(td_package *p, const char *path, td_error *err) {
    static const struct {
        const char *name, *runtime;
    } presets[] = {{"TorchScriptHandler", "torchscript"},
                   {"MnistHandler", "torchscript"},
                   {"BabyLlamaHandler", TD_LLAMA},
                   {"LlamaHandler", "aoti"},
                   {"LlamaCppHandler", TD_LLAMA}};
    char *handler = p->handler;
    p->handler = NULL;
    const char *colon = strrchr(handler, ':'), *class = colon ? colon + 1 : handler;
    for (size_t i = 0; i < TD_COUNT(presets); i++) {
        if (strcmp(class, presets[i].name) != 0) continue;
        p->preset = presets[i].name;
        p->native = presets[i].runtime;
        p->why = "the archive names a handler of TorchServe's C++ backend";
    }
    bool ok = true;
    if (p->preset && strstr(p->preset, "Llama")) {
        ok = read_llama_config(p, path, err);
    } else if (p->preset) {
        ok = p->model_file ||
             td_fail(err, TD_INVALID_MODEL, "%s needs a serializedFile in the manifest of %s",
                     class, path);
    } else if (colon || strcmp(handler, "BaseHandler") == 0) {
        ok = td_fail(err, TD_INVALID_MODEL,
                     "The handler %s of %s is built on TorchServe's C++ classes, which torchd does "
                     "not have. Port it to the plug-in interface: see docs/plugins.md",
                     handler, path);
    } else {
        td_str library = td_base_name(handler);
        p->plugin_file =
            td_format("%.*s%s", TD_STR_ARG(library), td_str_ends_i(library, ".so") ? "" : ".so");
        p->native = TD_OWN_PLUGIN;
        p->why = "the archive names a plug-in";
        char *file = td_package_path(p, p->plugin_file);
        ok = td_is_file(file) ||
             td_fail(err, TD_INVALID_MODEL,
                     "%s has no %s. With the runtime LSP the handler is a plug-in's library; for a "
                     "Python handler, make it 'python'",
                     path, p->plugin_file);
        free(file);
    }
    free(handler);
    return ok;
}

static bool check_runtime(const td_package *p, const td_package_args *args, td_error *err) {
    td_str runtime = td_str_of(p->runtime);
    if (td_str_is_i(runtime, "python") || td_str_is_i(runtime, "python3") ||
        td_str_is_i(runtime, "LSP"))
        return true;
    if (args->runtime) return td_fail(err, TD_INVALID, "Invalid RuntimeType value: %s", p->runtime);
    return td_fail(err, TD_INVALID_MODEL,
                   "Runtime is not defined or invalid. %s asks for '%s'; use 'python' or 'LSP'",
                   args->path, p->runtime);
}

/* Only a warning, since a handler need not open the file; one that does fails with a riddle. */
static void warn_of_stand_in(const td_package *p, const char *path) {
    char *file = td_package_path(p, p->model_file);
    const char *verdict = td_sniff_file(file, TD_SNIFF_STAND_INS);
    if (verdict) td_log(TD_WARN, "The model file %s of %s %s", p->model_file, path, verdict);
    free(file);
}

static bool is_packed(const char *name) {
    return td_str_ends_i(td_str_of(name), ".mar") || td_str_ends_i(td_str_of(name), ".war");
}

static bool fail_nothing_to_run(const td_package *p, const char *path, td_error *err) {
    char *inner = p->unpacked.path ? td_only_entry(p->dir, is_packed) : NULL;
    if (inner) {
        td_fail(err, TD_INVALID_MODEL, "%s only wraps the archive %s; unzip it, and use that", path,
                inner);
    } else {
        td_fail(err, TD_INVALID_MODEL,
                "%s has nothing to run: name a handler in MAR-INF/MANIFEST.json, add "
                "a handler.py, or give the path of the model's file itself",
                path);
    }
    free(inner);
    return false;
}

bool td_package_choose_runner(td_package *p, const td_package_args *args, td_error *err) {
    if (!check_runtime(p, args, err)) return false;
    bool is_lsp = td_str_is_i(td_str_of(p->runtime), "LSP");
    if (is_lsp && p->handler) return choose_for_lsp(p, args->path, err);

    bool lone_file = !p->unpacked.path && !td_is_dir(args->path);
    if (lone_file && is_python_file(p->model_file)) {
        if (!p->handler) p->handler = td_strdup(p->model_file);
        free(p->model_file);
        p->model_file = NULL;
    }
    if (!p->handler && !lone_file && !is_lsp && args->default_handler)
        p->handler = td_strdup(args->default_handler);
    if (!p->handler && !p->model_file) p->handler = td_only_entry(p->dir, is_handler_file);
    if (!p->handler && !p->model_file) p->model_file = td_only_entry(p->dir, is_onnx_file);
    /* A .pt or a .so beside a Python file is more likely that file's to load. */
    if (!p->handler && !p->model_file) p->handler = td_only_entry(p->dir, is_python_file);
    if (!p->handler && !p->model_file) p->model_file = td_only_entry(p->dir, is_likely_model);
    if (!p->handler && !p->model_file) p->model_file = td_only_entry(p->dir, is_checkpoint);
    if (p->model_file) warn_of_stand_in(p, args->path);
    p->why = "it has a Python handler";
    if (p->handler) return true;

    p->native = td_native_runtime_of(p);
    p->why = "it has no Python handler";
    if (p->native && strcmp(p->native, TD_OWN_PLUGIN) == 0) {
        p->plugin_file = p->model_file;
        p->model_file = NULL;
    }
    return p->native || fail_nothing_to_run(p, args->path, err);
}
