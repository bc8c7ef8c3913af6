/* The native runtimes, and their libraries as a worker would find them. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../runtimes/llama/library.h"
#include "base/fs.h"
#include "doctor/doctor.h"
#include "worker/library.h"
#include "worker/site.h"

typedef struct {
    td_plugin_library where;
    const char *title;
    /* A new string, or NULL if it does not say. */
    char *(*version)(void *handle, const char *folder);
    const char *gpu_file, *gpu_advice; /* the file lies beside the library in a build for GPUs */
    void (*say_more)(void *handle);    /* optional */
} library_row;

/* A new string: the file's text after `prefix`, as far as it is a version; or NULL. */
static char *version_in(const char *folder, const char *file, const char *prefix) {
    char *path = td_format("%s/%s", folder, file), *version = NULL;
    td_buf text = {0};
    td_error ignored;
    const char *at =
        td_read_text(path, &text, &ignored) ? strstr(td_buf_cstr(&text), prefix) : NULL;
    if (at) {
        at += strlen(prefix);
        at += strspn(at, "'\"");
        size_t len = strspn(at, "0123456789.");
        if (len && at[len - 1] == '.') len--; /* as in 2.16.0.dev1 */
        version = td_str_dup((td_str){at, len});
    }
    td_buf_fini(&text);
    free(path);
    return version;
}

static char *onnxruntime_version(void *handle, const char *folder) {
    (void)folder;
    typedef struct {
        void *get_api;
        const char *(*get_version)(void);
    } api_base;
    const api_base *(*get_base)(void) = (const api_base *(*)(void))dlsym(handle, "OrtGetApiBase");
    return get_base ? td_strdup(get_base()->get_version()) : NULL;
}

/* pip's package has the first file, and the stand-alone libtorch the second. */
static char *torch_version(void *handle, const char *folder) {
    (void)handle;
    char *version = version_in(folder, "../version.py", "__version__ = ");
    return version ? version : version_in(folder, "../build-version", "");
}

static char *llama_version(void *handle, const char *folder) {
    (void)handle;
    return version_in(folder, "../__init__.py", "__version__ = ");
}

static void say_llama_instructions(void *handle) {
    void (*init)(void) = (void (*)(void))dlsym(handle, "llama_backend_init");
    const char *(*info)(void) = (const char *(*)(void))dlsym(handle, "llama_print_system_info");
    if (!init || !info) return;
    init();
    lcpp_instructions found = lcpp_instructions_of(info());
    td_doctor_line("", "It uses %s", found.text);
    if (found.slow) td_doctor_line("", LCPP_SLOW_ADVICE);
}

static const library_row llama = {.where = LCPP_LIBRARY,
                                  .title = "llama-cpp-python",
                                  .version = llama_version,
                                  .gpu_file = "libggml-cuda.so",
                                  .gpu_advice = "install it again with CMAKE_ARGS=-DGGML_CUDA=on",
                                  .say_more = say_llama_instructions};

/* `where` is what the plug-ins in runtimes/ ask their worker for. */
static const library_row onnxruntime = {
    .where = {.size = sizeof(td_plugin_library),
              .setting = "onnxruntime_library",
              .package = "onnxruntime",
              .folder = "onnxruntime/capi",
              .file = "libonnxruntime.so",
              .soname = "libonnxruntime.so.1"},
    .title = "ONNX Runtime",
    .version = onnxruntime_version,
    .gpu_file = "libonnxruntime_providers_cuda.so",
    .gpu_advice = "pip install 'onnxruntime-gpu[cuda,cudnn]' in place of onnxruntime"};

static const library_row libtorch = {.where = {.size = sizeof(td_plugin_library),
                                               .setting = "torch_library",
                                               .package = "torch",
                                               .folder = "torch/lib",
                                               .file = "libtorch_cpu.so"},
                                     .title = "torch",
                                     .version = torch_version,
                                     .gpu_file = "libtorch_cuda.so",
                                     .gpu_advice = "install a CUDA build of torch"};

typedef struct {
    const char *name; /* of runtimes/NAME.so */
    const library_row *library;
    const char *how_to_build;
} runtime_row;

/* A runtime that runs on one version of its library has it in runtimes/NAME.version, which is empty
 * if the build left the runtime out. */
static const runtime_row runtimes[] = {
    {"onnx", &onnxruntime, "run `make install` again"},
    {"aoti", &libtorch, "run `make install` again"},
    {"llama", &llama, "see whether it loads a model: a release near it may"},
    {"torchscript", &libtorch,
     "run `make TORCH=.../site-packages/torch` with the workers' torch, or convert models with "
     "`torchd export`"},
};

static void report_library(const runtime_row *row, void *handle, const char *built_for,
                           bool has_gpus) {
    const library_row *library = row->library;
    struct link_map *loaded = NULL;
    const char *path = dlinfo(handle, RTLD_DI_LINKMAP, (void *)&loaded) == 0 ? loaded->l_name : "";
    char *folder = td_dir_name(path), *gpu_file = td_format("%s/%s", folder, library->gpu_file);
    char *version = library->version(handle, folder);
    bool for_gpus = td_is_file(gpu_file);
    if (built_for && !td_str_is(td_str_of(version), built_for))
        td_doctor_line(row->name, "unusable: built for %s %s, and found %s. Install that, or %s",
                       library->title, built_for, version ? version : "another", row->how_to_build);
    else if (!version)
        td_doctor_line(row->name, "doubtful: this library names no version of %s", library->title);
    else
        td_doctor_line(row->name, "ready: %s %s, for %s", library->title, version,
                       for_gpus ? "CPUs and GPUs" : "CPUs");
    td_doctor_line("", "%s", path);
    if (library->say_more) library->say_more(handle);
    if (has_gpus && !for_gpus) td_doctor_line("", "To use the GPUs, %s", library->gpu_advice);
    free(version);
    free(gpu_file);
    free(folder);
}

static void report_runtime(const runtime_row *row, const td_host *host, const char *folder,
                           const td_worker_config *config) {
    char *plugin = td_format("%s/%s.so", folder, row->name);
    char *stamp = td_format("%s.version", row->name), *built_for = version_in(folder, stamp, "");
    td_error err;
    if (!td_is_file(plugin) || (built_for && !*built_for)) {
        td_doctor_line(row->name, "left out of this build: %s", row->how_to_build);
    } else {
        /* Never closed: these libraries do not survive that. */
        void *handle = td_library_open(config, &row->library->where, &err);
        if (handle) report_library(row, handle, built_for, host->gpus.count > 0);
        if (!handle) td_doctor_line(row->name, "missing: %s", err.message);
    }
    free(built_for);
    free(stamp);
    free(plugin);
}

/* A runtime's further files are NAME-PART.so. */
static void report_others(const char *folder) {
    td_arena arena = {0};
    for (const char **path = td_paths_matching(&arena, folder, "*.so"); *path; path++) {
        td_str file = td_base_name(*path), name = {file.ptr, strcspn(file.ptr, "-.")};
        bool known = false;
        for (size_t i = 0; i < TD_COUNT(runtimes); i++) known |= td_str_is(name, runtimes[i].name);
        if (!known) td_doctor_line(file.ptr, "present, and not checked");
    }
    td_arena_fini(&arena);
}

void td_doctor_runtimes(const td_host *host, const char *python) {
    json_t *settings = json_object();
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++)
        if (td_setting_rows[id].for_workers)
            json_object_set_new(settings, td_setting_rows[id].key,
                                td_setting_json(host->settings, id));
    td_worker_config config = {
        .python = python ? python : "", .environments = host->environments, .settings = settings};
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    char *folder = td_format("%s/runtimes", host->lib_dir);
    printf("\nNative runtimes, in %s\n", folder);
    for (size_t i = 0; i < TD_COUNT(runtimes); i++)
        report_runtime(&runtimes[i], host, folder, &config);
    report_others(folder);
    free(folder);
    json_decref(settings);
}
