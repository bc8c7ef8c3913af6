#include "worker/host.h"

#include <stdio.h>
#include <stdlib.h>

#include "wire/wire.h"
#include "worker/library.h"

enum { MAX_METRIC_BYTES = 4096, MAX_WAITING_METRICS_BYTES = 16 << 20 };
enum { MAX_VOCABULARY_SIZE = 1 << 24, MAX_EMBEDDING_SIZE = 1 << 16 };

static td_worker_host *host_of(td_plugin_host *services) {
    return TD_CONTAINER(services, td_worker_host, services);
}

static td_plugin_status TD_PRINTF(3, 4)
    host_fail(td_plugin_host *services, td_plugin_status status, const char *format, ...) {
    td_worker_host *host = host_of(services);
    td_buf text = {0};
    va_list args;
    va_start(args, format);
    td_buf_vprintf(&text, format, args);
    va_end(args);
    if (!host->misdeclared) td_fail(&host->error, TD_MODEL_FAILED, "%s", td_buf_cstr(&text));
    td_buf_fini(&text);
    return status;
}

static void TD_PRINTF(3, 4)
    host_log(td_plugin_host *services, td_plugin_level level, const char *format, ...) {
    if (level < host_of(services)->config->log_level) return;
    td_buf line = {0};
    /* The server logs our standard output as info, and our standard error as warnings. */
    if (level >= TD_PLUGIN_ERROR) td_buf_add_str(&line, TD_STR("<3>"));
    va_list args;
    va_start(args, format);
    td_buf_vprintf(&line, format, args);
    va_end(args);
    td_buf_add_char(&line, '\n');
    fwrite(line.ptr, 1, line.len, level >= TD_PLUGIN_WARN ? stderr : stdout);
    td_buf_fini(&line);
}

/* NULL, or why the metric cannot be sent. */
static const char *put_metric(td_buf *out, const td_plugin_metric *metric, td_buf *labels) {
    if (!TD_PLUGIN_HAS(metric, td_plugin_metric, labels)) return "its size is too small";
    if ((unsigned)metric->type > TD_PLUGIN_HISTOGRAM) return "its type is unknown";
    if (!metric->name || !*metric->name) return "it has no name";
    for (const char *const *label = metric->labels; label && label[0]; label += 2) {
        if (!label[1]) return "a label has no value";
        td_wire_put_pair(labels, td_str_of(label[0]), td_str_of(label[1]));
    }
    td_wire_metric record = {metric->value,           metric->type,       td_str_of(metric->name),
                             td_str_of(metric->unit), td_buf_str(labels), TD_STR("")};
    if (record.name.len + record.unit.len + labels->len > MAX_METRIC_BYTES)
        return "its name, unit and labels are over 4 KiB";
    if (out->len > MAX_WAITING_METRICS_BYTES) return "this batch has 16 MiB of them already";
    size_t mark = td_frame_begin(out, TD_FRAME_METRIC, 0);
    td_wire_put_metric(out, &record);
    td_frame_end(out, mark);
    return NULL;
}

static void host_metric(td_plugin_host *services, const td_plugin_metric *metric) {
    td_buf labels = {0};
    const char *problem = put_metric(host_of(services)->metrics, metric, &labels);
    if (problem) host_log(services, TD_PLUGIN_WARN, "a metric was dropped: %s", problem);
    td_buf_fini(&labels);
}

static void declare(td_worker_host *host, td_specs *specs, const char *what,
                    const td_tensor_spec *spec) {
    if (host->loaded) {
        host_log(&host->services, TD_PLUGIN_WARN, "an %s declared after `load` is ignored", what);
        return;
    }
    if (host->misdeclared) return;
    if (!TD_PLUGIN_HAS(spec, td_tensor_spec, dimension_names))
        td_fail(&host->error, TD_INVALID_MODEL, "an %s's `size` is not sizeof(td_tensor_spec)",
                what);
    else if (td_specs_add(specs, spec, &host->error))
        return;
    else
        td_error_prefix(&host->error, "%s '%.*s' cannot be served: ", what,
                        TD_NAME_ARG(td_str_of(spec->name)));
    host->misdeclared = true;
}

static void host_declare_input(td_plugin_host *services, const td_tensor_spec *spec) {
    declare(host_of(services), &host_of(services)->signature.inputs, "input", spec);
}

static void host_declare_output(td_plugin_host *services, const td_tensor_spec *spec) {
    declare(host_of(services), &host_of(services)->signature.outputs, "output", spec);
}

/* NULL, or what is wrong with it. */
static const char *language_problem(const td_plugin_language *l) {
    if (!TD_PLUGIN_HAS(l, td_plugin_language, share)) return "its `size` is too small";
    if (!l->tokenize || !l->step || (!l->embedding_size && (!l->piece || !l->ends_text)))
        return "it lacks one of `tokenize`, `step`, `piece` and `ends_text`";
    if (!l->vocabulary_size || l->vocabulary_size > MAX_VOCABULARY_SIZE)
        return "its vocabulary must have 1 to 16,777,216 tokens";
    if (l->embedding_size > MAX_EMBEDDING_SIZE) return "its embeddings are over 65,536 long";
    if (l->context_tokens < 2 || l->context_tokens > TD_MAX_CONTEXT_TOKENS || !l->prompt_chunk)
        return "its context must be 2 to 4,194,304 tokens, and its `prompt_chunk` at least 1";
    if (l->keep && (l->cache_tokens < l->context_tokens || l->cache_tokens > TD_MAX_CACHE_TOKENS))
        return "its cache must hold one context, and at most 16,777,216 tokens";
    return NULL;
}

static void host_declare_language(td_plugin_host *services, const td_plugin_language *language) {
    td_worker_host *host = host_of(services);
    if (host->loaded || host->misdeclared) return;
    const char *problem = language_problem(language);
    if (problem)
        td_fail(&host->error, TD_INVALID_MODEL, "the language model cannot be served: %s", problem);
    else
        memcpy(&host->language, language, TD_MIN(language->size, sizeof *language));
    host->misdeclared = problem;
}

static void *host_open_library(td_plugin_host *services, const td_plugin_library *library) {
    td_error err;
    void *handle = NULL;
    if (TD_PLUGIN_HAS(library, td_plugin_library, soname) && library->package && library->folder &&
        library->file)
        handle = td_library_open(host_of(services)->config, library, &err);
    else
        td_fail(&err, TD_INVALID_MODEL, "open_library needs a size, package, folder and file");
    if (!handle) host_fail(services, TD_PLUGIN_FAILED, "%s", err.message);
    return handle;
}

static void *host_allocate(td_plugin_host *services, size_t bytes) {
    return td_arena_alloc(&host_of(services)->scratch, bytes);
}

static void host_forbid_joining(td_plugin_host *services, const char *why) {
    td_worker_host *host = host_of(services);
    if (!host->never_join) host->never_join = td_str_dup(td_str_of(why));
}

void td_worker_host_init(td_worker_host *host, const td_worker_config *config, td_buf *metrics) {
    *host = (td_worker_host){
        .services = {.size = sizeof(td_plugin_host),
                     .fail = host_fail,
                     .log = host_log,
                     .metric = host_metric,
                     .declare_input = host_declare_input,
                     .declare_output = host_declare_output,
                     .open_library = host_open_library,
                     .allocate = host_allocate,
                     .forbid_joining = host_forbid_joining,
                     .declare_language = host_declare_language},
        .config = config,
        .metrics = metrics,
    };
}

void td_worker_host_fini(td_worker_host *host) {
    td_signature_fini(&host->signature);
    td_arena_fini(&host->scratch);
    free(host->never_join);
    host->never_join = NULL;
}
