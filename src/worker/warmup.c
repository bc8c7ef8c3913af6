#include "worker/warmup.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "worker/section.h"

enum {
    MAX_RUNS = 1000,
    MAX_REQUEST_BYTES = 256 << 20,
};

bool td_warmup_read(td_warmup *warmup, const td_worker_config *config, td_error *err) {
    td_section s = td_section_of(config, "warmup", err);
    *warmup = (td_warmup){.asked = s.value, .runs = 1};
    if (!s.value || json_is_true(s.value)) return true;
    if (json_is_object(s.value))
        return td_section_check_keys(&s, "runs, request") &&
               td_section_count(&s, "runs", 0, MAX_RUNS, &warmup->runs) &&
               td_section_file(&s, "request", &warmup->request);
    warmup->runs = json_integer_value(s.value);
    if (json_is_false(s.value) ||
        (json_is_integer(s.value) && warmup->runs >= 0 && warmup->runs <= MAX_RUNS))
        return true;
    return td_section_refuse(&s, NULL,
                             "true, false, 0 to 1000 runs, or a mapping of runs and request");
}

/* One row. Other free sizes are not guessed: a compiled model may crash on a wrong one. */
static bool shape_from(const td_tensor_spec *spec, td_tensor *t) {
    *t = td_tensor_of(spec->dtype);
    t->rank = spec->rank;
    bool known = td_dtype_about(spec->dtype) && spec->rank != TD_ANY_RANK;
    for (int i = 0; i < spec->rank; i++) {
        t->shape[i] = spec->shape[i] == TD_ANY_SIZE ? 1 : spec->shape[i];
        if (i > 0 && spec->shape[i] == TD_ANY_SIZE) known = false;
    }
    return known;
}

static td_tensor *make_zeros(const td_specs *specs, const td_pipeline *pipeline, td_arena *arena,
                             td_error *err) {
    td_tensor *inputs = td_arena_alloc(arena, specs->count * sizeof *inputs);
    for (size_t i = 0; i < specs->count; i++) {
        td_tensor *t = &inputs[i];
        if (pipeline->pre) {
            *t = td_preprocess_example(pipeline->pre);
        } else if (!shape_from(&specs->items[i], t)) {
            td_fail(err, TD_INVALID_MODEL,
                    "the type or a size of input '%s' is open; name a file with a request's body, "
                    "as in `warmup: {request: example.json}`",
                    specs->items[i].name);
            return NULL;
        }
        if (!td_tensor_check_shape(t, err)) return NULL;
        void *data = memset(td_tensor_allocate(t, arena), 0, td_tensor_bytes(t));
        for (size_t at = 0; t->dtype == TD_BYTES && at < td_tensor_count(t); at++)
            ((td_plugin_bytes *)data)[at].ptr = "";
    }
    return inputs;
}

/* The inputs may point into `file`. */
static td_tensor *read_request(const char *path, td_buf *file, const td_signature *signature,
                               const td_pipeline *pipeline, td_json_reader *reader, td_error *err) {
    if (!td_read_file(path, MAX_REQUEST_BYTES, file, err)) return NULL;
    memset(td_buf_reserve(file, TD_JSON_PADDING), 0, TD_JSON_PADDING);
    td_wire_request request = {.kind = TD_KIND_PREDICT, .input_count = 1, .headers = TD_STR("")};
    td_input body = {TD_STR("body"), TD_STR(""), td_buf_str(file)};
    td_job job = {0};
    if (td_pipeline_decode(pipeline, &job, &request, &body, signature, reader, err))
        return job.inputs;
    td_error_prefix(err, "%s: ", path);
    return NULL;
}

static bool repeat(td_runtime *runtime, const td_tensor *inputs, int64_t runs, td_error *err) {
    td_worker_host *host = &runtime->host;
    size_t metrics_bytes = host->metrics->len;
    uint64_t began_us = td_now_us();
    bool ok = true;
    for (int64_t run = 0; ok && run < runs; run++) {
        ok = td_runtime_run(runtime, inputs, err);
        host->metrics->len = metrics_bytes;
    }
    if (ok)
        host->services.log(&host->services, TD_PLUGIN_DEBUG,
                           "warm-up runs: %" PRId64 ", in %" PRIu64 " ms", runs,
                           (td_now_us() - began_us) / TD_MS);
    return ok;
}

bool td_warmup_run(const td_warmup *warmup, td_runtime *runtime, const td_pipeline *pipeline,
                   td_json_reader *reader, td_error *err) {
    td_worker_host *host = &runtime->host;
    const char *kind = td_json_get_text(host->config->document, "runtime");
    /* Forbidding joining is how a user's plug-in says that its runs have side effects. */
    bool has_effects = host->never_join && td_str_is(td_str_of(kind), "plugin");
    if (warmup->runs == 0 || (has_effects && !warmup->asked)) return true;
    td_buf file = {0};
    const td_tensor *inputs =
        warmup->request
            ? read_request(warmup->request, &file, &host->signature, pipeline, reader, err)
            : make_zeros(&host->signature.inputs, pipeline, reader->arena, err);
    bool ok = inputs && repeat(runtime, inputs, warmup->runs, err);
    td_arena_fini(reader->arena);
    td_buf_fini(&file);
    if (ok) return true;
    if (warmup->asked) return td_error_prefix(err, "the warm-up in the model's YAML failed: ");
    host->services.log(&host->services, inputs ? TD_PLUGIN_INFO : TD_PLUGIN_DEBUG, "%s: %s",
                       inputs ? "not warmed up, as a run on zeros failed" : "not warmed up",
                       err->message);
    return true;
}
