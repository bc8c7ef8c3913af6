#include "providers.h"

#include <dlfcn.h>
#include <glob.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    bool named; /* the YAML names a provider, and so asks for a GPU */
    bool tensorrt, fp16;
    const char *engine_cache; /* or NULL */
} choice;

/* NULL, or what is wrong. */
static const char *read_choice(const json_t *section, choice *c) {
    const json_t *provider = json_object_get(section, "provider"),
                 *fp16 = json_object_get(section, "fp16"),
                 *cache = json_object_get(section, "engine_cache");
    const char *name = json_is_string(provider) ? json_string_value(provider) : "";
    *c = (choice){provider != NULL, strcasecmp(name, "tensorrt") == 0, json_is_true(fp16),
                  json_string_value(cache)};
    size_t known = (size_t)c->named + (fp16 != NULL) + (cache != NULL);
    if (section && (!json_is_object(section) || json_object_size(section) != known))
        return "it must be a mapping with no keys but provider, fp16 and engine_cache";
    if (provider && !c->tensorrt && strcasecmp(name, "cuda") != 0)
        return "provider must be cuda or tensorrt";
    if (fp16 && !json_is_boolean(fp16)) return "fp16 must be true or false";
    if (cache && !c->engine_cache) return "engine_cache must be a folder's path";
    if ((c->fp16 || cache) && !c->tensorrt)
        return "fp16 and engine_cache need `provider: tensorrt`";
    return NULL;
}

/* pip's CUDA lies where the providers do not look. Opened first, it is found by name. */
static void open_pip_libraries(const ort_library *ort, bool tensorrt) {
    static const struct {
        const char *pattern;
        bool for_tensorrt;
    } LIBRARIES[] = {
        {"nvidia/*/lib/libcudart.so.*", false},
        {"nvidia/*/lib/libcublasLt.so.*", false},
        {"nvidia/*/lib/libcublas.so.*", false},
        {"nvidia/*/lib/libnvrtc.so.*", false},
        {"nvidia/*/lib/libcurand.so.*", false},
        {"nvidia/*/lib/libcufft.so.*", false},
        {"nvidia/*/lib/libcudnn.so.*", false},
        {"tensorrt_libs/libnvinfer.so.*", true},
        {"tensorrt_libs/libnvinfer_plugin.so.*", true},
        {"tensorrt_libs/libnvonnxparser.so.*", true},
    };
    char folder[PATH_MAX], pattern[2 * PATH_MAX + 64];
    if (dlinfo(ort->library, RTLD_DI_ORIGIN, folder) != 0) return;
    size_t used = 0;
    for (const char *c = folder; *c; c++) {
        if (strchr("*?[\\", *c)) pattern[used++] = '\\';
        pattern[used++] = *c;
    }
    for (size_t i = 0; i < sizeof LIBRARIES / sizeof *LIBRARIES; i++) {
        if (LIBRARIES[i].for_tensorrt && !tensorrt) continue;
        snprintf(pattern + used, sizeof pattern - used, "/../../%s", LIBRARIES[i].pattern);
        glob_t found = {0};
        size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
        for (size_t at = 0; at < count; at++)
            if (!dlopen(found.gl_pathv[at], RTLD_NOW | RTLD_LOCAL))
                ort->host->log(ort->host, TD_PLUGIN_DEBUG, "%s", dlerror());
        globfree(&found);
    }
}

static ort_status *append(const ort_library *ort, const ort_provider *provider,
                          ort_options *options, const choice *c, int gpu_id) {
    char device[16];
    snprintf(device, sizeof device, "%d", gpu_id);
    const char *keys[] = {"device_id", "trt_fp16_enable", "trt_engine_cache_enable",
                          "trt_engine_cache_path"};
    const char *values[] = {device, c->fp16 ? "1" : "0", "1", c->engine_cache};
    bool tensorrt = provider == &ort->api.tensorrt;
    size_t count = !tensorrt ? 1 : c->engine_cache ? 4 : 2;
    ort_provider_options *settings = NULL;
    ort_status *status = provider->Create(&settings);
    if (status) return status;
    open_pip_libraries(ort, tensorrt);
    status = provider->Update(settings, keys, values, count);
    if (!status) status = provider->Append(options, settings);
    provider->Release(settings);
    return status;
}

static bool use_gpu(ort_library *ort, ort_options *options, const td_plugin_load_args *args,
                    const choice *c) {
    td_plugin_host *host = ort->host;
    const char *name = c->tensorrt ? "TensorRT" : "CUDA";
    /* CUDA's follows TensorRT's, to take the operators that TensorRT lacks. */
    ort_status *status =
        c->tensorrt ? append(ort, &ort->api.tensorrt, options, c, args->gpu_id) : NULL;
    if (!status) status = append(ort, &ort->api.cuda, options, c, args->gpu_id);
    if (!status) {
        host->log(host, TD_PLUGIN_INFO, "running on GPU %d, through %s", args->gpu_id, name);
        return true;
    }
    bool required = args->gpu_required || c->named;
    const char *why = ort->api.GetErrorMessage(status);
    if (required)
        ort->failure = host->fail(
            host, TD_PLUGIN_FAILED,
            "GPU %d was asked for, but ONNX Runtime %s cannot use %s. Replace onnxruntime with "
            "`pip install 'onnxruntime-gpu[cuda,cudnn]'%s`, or set `deviceType: cpu`. It says: %s",
            args->gpu_id, ort->api.version, name, c->tensorrt ? " 'tensorrt==10.*'" : "", why);
    else
        host->log(host, TD_PLUGIN_WARN, "running on the CPU, not GPU %d: %s", args->gpu_id, why);
    ort->api.ReleaseStatus(status);
    return !required;
}

bool onnx_add_providers(ort_library *ort, ort_options *options, const td_plugin_load_args *args) {
    json_t *config = json_loads(args->config_json, JSON_ALLOW_NUL, NULL);
    choice c;
    const char *problem = read_choice(json_object_get(config, "onnx"), &c);
    if (!problem && c.named && args->gpu_id == TD_ON_CPU)
        problem = "its provider needs a GPU, and this worker has none";
    bool ok = problem ? ORT_FAIL(ort, TD_PLUGIN_FAILED, "`onnx` in the model's YAML: %s", problem)
                      : args->gpu_id == TD_ON_CPU || use_gpu(ort, options, args, &c);
    json_decref(config);
    return ok;
}
