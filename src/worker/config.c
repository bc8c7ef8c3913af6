#include "worker/config.h"

#include <stdlib.h>

#include "base/fs.h"
#include "base/json.h"

/* An answer must fit in a frame of 2 GiB, beside those that wait with it. */
#define MAX_RESPONSE_BYTES ((size_t)1920 << 20)
enum { MAX_THREADS = 4096 };

static const char *text_of(const json_t *object, const char *key) {
    return td_str_of(td_json_get_text(object, key)).ptr;
}

static size_t count_of(const json_t *object, const char *key, size_t absent, size_t max) {
    json_int_t value = json_integer_value(json_object_get(object, key));
    return value < 1 ? absent : TD_MIN((size_t)value, max);
}

static td_plugin_level level_of(const char *name) {
    static const char *const NAMES[] = {[TD_PLUGIN_DEBUG] = "debug",
                                        [TD_PLUGIN_INFO] = "info",
                                        [TD_PLUGIN_WARN] = "warn",
                                        [TD_PLUGIN_ERROR] = "error"};
    for (size_t level = 0; level < TD_COUNT(NAMES); level++)
        if (td_str_starts_i(td_str_of(name), NAMES[level])) return (td_plugin_level)level;
    return TD_PLUGIN_INFO;
}

/* A template is a file, a name or the template itself. */
static bool read_template(td_worker_config *config, const char *given, td_error *err) {
    config->language.chat_template = given;
    if (!td_is_file(given)) return true;
    if (!td_read_text(given, &config->template_text, err))
        return td_error_prefix(err, "chat_template: ");
    td_buf_cstr(&config->template_text);
    td_str text = td_str_trim(td_buf_str(&config->template_text));
    config->template_text.ptr[text.ptr + text.len - config->template_text.ptr] = '\0';
    config->language.chat_template = text.ptr;
    return text.len || td_fail(err, TD_INVALID_MODEL, "chat_template: %s is empty", given);
}

static bool read_language(td_worker_config *config, td_error *err) {
    const json_t *s = config->settings, *layers = json_object_get(s, "gpu_layers");
    config->system_prompt = text_of(s, "system_prompt");
    config->language = (td_plugin_language_options){
        .size = sizeof config->language,
        .slots = (uint32_t)count_of(s, "slots", 1, TD_MAX_SLOTS),
        .context_tokens = (uint32_t)count_of(s, "context_size", 0, TD_MAX_CONTEXT_TOKENS),
        .cache_tokens = (uint32_t)count_of(s, "cache_size", 0, TD_MAX_CACHE_TOKENS),
        .prompt_chunk = (uint32_t)count_of(s, "prompt_chunk", 1, TD_MAX_CONTEXT_TOKENS),
        .gpu_layers = layers ? (int32_t)json_integer_value(layers) : -1,
        .tokenizer_file = text_of(s, "tokenizer_file"),
    };
    return read_template(config, text_of(s, "chat_template"), err);
}

bool td_worker_config_init(td_worker_config *config, td_str payload, td_error *err) {
    json_error_t problem;
    json_t *doc = json_loadb(payload.ptr, payload.len, JSON_ALLOW_NUL, &problem);
    if (!doc) return td_fail(err, TD_INTERNAL, "the LOAD frame is not JSON: %s", problem.text);
    const json_t *settings = json_object_get(doc, "settings");
    const json_t *gpu_id = json_object_get(doc, "gpu_id");
    char *model_config = json_dumps(json_object_get(doc, "model_config"), JSON_COMPACT);
    *config = (td_worker_config){
        .document = doc,
        .model_name = text_of(doc, "model_name"),
        .model_version = text_of(doc, "model_version"),
        .model_dir = text_of(doc, "model_dir"),
        .model_file = text_of(doc, "model_file"),
        .plugin = text_of(doc, "plugin"),
        .python = text_of(doc, "python"),
        .environments = json_object_get(doc, "environments"),
        .settings = settings,
        .model_config = model_config ? model_config : td_strdup("{}"),
        .threads = (uint32_t)count_of(doc, "threads", 1, MAX_THREADS),
        .batch_size = count_of(settings, "batch_size", 1, UINT32_MAX),
        .max_response_bytes =
            count_of(settings, "max_response_size", MAX_RESPONSE_BYTES, MAX_RESPONSE_BYTES),
        .log_level = level_of(text_of(settings, "log_level")),
        .gpu_id = json_is_integer(gpu_id) ? (int)json_integer_value(gpu_id) : TD_ON_CPU,
        .gpu_required = json_is_true(json_object_get(doc, "gpu_required")),
    };
    return read_language(config, err);
}

void td_worker_config_fini(td_worker_config *config) {
    free(config->model_config);
    td_buf_fini(&config->template_text);
    json_decref(config->document);
    *config = (td_worker_config){0};
}
