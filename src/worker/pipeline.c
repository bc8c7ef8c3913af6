#include "worker/pipeline.h"

#include <stdlib.h>

#include "base/json.h"
#include "saved/saved.h"
#include "tensor/npy.h"
#include "worker/instances.h"
#include "worker/scores.h"
#include "worker/section.h"
#include "worker/wrapped.h"

#define SAVED_HEADERS "data_type\0bytes\0"
/* TorchServe misspells it for this handler, and clients may have followed. */
#define MNIST_HEADERS SAVED_HEADERS "data_tpye\0bytes\0"

static bool find_preset(const char *name, td_preset *preset, td_error *err) {
    static const char *const NAMES[] = {
        [TD_PRESET_NONE] = "",
        [TD_PRESET_IMAGE_CLASSIFIER] = "image_classifier",
        [TD_PRESET_TORCHSCRIPT] = "TorchScriptHandler",
        [TD_PRESET_MNIST] = "MnistHandler",
        [TD_PRESET_BABY_LLAMA] = "BabyLlamaHandler",
        [TD_PRESET_LLAMA] = "LlamaHandler",
        [TD_PRESET_LLAMA_CPP] = "LlamaCppHandler",
    };
    for (*preset = 0; *preset < TD_COUNT(NAMES); ++*preset)
        if (td_str_is(td_str_of(name), NAMES[*preset])) return true;
    return td_fail(err, TD_INVALID_MODEL, "the native worker has no handler '%.100s'", name);
}

static bool declares(const td_worker_config *config, const char *section) {
    return td_section_of(config, section, NULL).value;
}

static bool init_classifier(td_pipeline *p, const td_worker_config *config, td_error *err) {
    bool compact = json_is_true(json_object_get(config->settings, "compact_json"));
    p->headers = compact ? TD_JSON_HEADERS : TD_STR("");
    p->pre = td_malloc(sizeof *p->pre);
    p->post = td_malloc(sizeof *p->post);
    td_preprocess_imagenet(p->pre, config);
    return td_postprocess_classifier(p->post, !compact, err) && td_preprocess_open(p->pre, err);
}

bool td_pipeline_init(td_pipeline *p, const td_worker_config *config, td_error *err) {
    *p = (td_pipeline){0};
    if (!find_preset(td_json_get_text(config->document, "preset"), &p->preset, err)) return false;
    if (p->preset == TD_PRESET_IMAGE_CLASSIFIER) return init_classifier(p, config, err);
    if (p->preset) {
        p->headers = p->preset == TD_PRESET_MNIST ? TD_STR(MNIST_HEADERS) : TD_STR(SAVED_HEADERS);
        return true;
    }
    if (declares(config, "postprocess")) {
        p->headers = TD_JSON_HEADERS;
        p->post = td_malloc(sizeof *p->post);
        if (!td_postprocess_read(p->post, config, err)) return false;
    }
    if (!declares(config, "preprocess")) return true;
    p->pre = td_malloc(sizeof *p->pre);
    return td_preprocess_read(p->pre, config, err) && td_preprocess_open(p->pre, err);
}

bool td_pipeline_bind(td_pipeline *p, td_worker_host *host, td_error *err) {
    static const char *const SECTIONS[] = {"preprocess", "postprocess"};
    for (size_t i = 0; p->preset && i < TD_COUNT(SECTIONS); i++)
        if (declares(host->config, SECTIONS[i]))
            host->services.log(&host->services, TD_PLUGIN_WARN,
                               "%s in the model's YAML is ignored: the handler has its own",
                               SECTIONS[i]);
    if (declares(host->config, "oip"))
        host->services.log(&host->services, TD_PLUGIN_WARN,
                           "oip in the model's YAML is ignored: a native model's file says what it "
                           "takes and gives");
    if (td_pipeline_decodes(p) && host->signature.inputs.count != 1) {
        td_fail(err, TD_INVALID_MODEL, "%s needs a model with one input",
                p->preset ? "the handler" : "preprocess");
        return td_specs_explain(&host->signature.inputs, "inputs", err);
    }
    return (!p->pre || td_preprocess_bind(p->pre, host->signature.inputs.items, err)) &&
           (!p->post || td_postprocess_bind(p->post, &host->signature.outputs, err));
}

void td_pipeline_fini(td_pipeline *p) {
    if (p->post) td_postprocess_fini(p->post);
    free(p->pre);
    free(p->post);
    *p = (td_pipeline){0};
}

typedef struct {
    const td_pipeline *pipeline;
    td_job *job;
    const td_tensor_spec *spec; /* of the one input */
    td_json_reader *reader;
    td_error *err;
} decoding;

/* TorchServe's handlers read `data`, or else `body`. A pipeline of the YAML's also takes the
 * input's name, or any lone part. */
static bool find_payload(const decoding *d, const td_input *parts, size_t count, td_str *payload) {
    bool lenient = !d->pipeline->preset;
    const char *names[] = {"data", "body", lenient ? d->spec->name : "body"};
    for (size_t n = 0; n < TD_COUNT(names); n++) {
        for (size_t i = 0; i < count; i++) {
            *payload = parts[i].value;
            if (payload->len && (td_str_is(parts[i].name, names[n]) || (lenient && count == 1)))
                return true;
        }
    }
    return td_fail(d->err, TD_INVALID,
                   "the request has no input: send it as the body, or as the form field 'data'");
}

static td_tensor *begin_example(const decoding *d) {
    d->job->kind = TD_KIND_PREDICT;
    d->job->unbatched = true;
    d->job->inputs = td_arena_alloc(d->reader->arena, sizeof(td_tensor));
    *d->job->inputs = td_tensor_of(td_spec_type_or(d->spec, TD_FP32));
    return d->job->inputs;
}

/* TorchServe's handlers stack what they get, so it never has the batch dimension. */
static bool make_batch_of_one(const decoding *d, td_tensor *t) {
    if (!td_tensor_add_dimension(t, 1, d->err)) return td_spec_blame(d->spec, d->err);
    memmove(t->shape + 1, t->shape, (size_t)(t->rank - 1) * sizeof *t->shape);
    t->shape[0] = 1;
    if (td_spec_fits(d->spec, t)) return true;
    td_fail(d->err, TD_INVALID, "as a batch of one its shape is %s",
            td_shape_text_of(t->shape, t->rank).text);
    return td_spec_blame(d->spec, d->err);
}

static bool decode_image(const decoding *d, td_str file) {
    bool foreign = false;
    bool ok = td_preprocess_run(d->pipeline->pre, file, d->reader->arena, begin_example(d),
                                &foreign, d->err);
    d->job->foreign = foreign && d->pipeline->preset;
    return ok;
}

static bool decode_pixels(const decoding *d, const td_json *value) {
    if (value->kind != TD_JSON_ARRAY)
        return td_fail(d->err, TD_INVALID,
                       "the input must be an image, its base64, or its pixels in JSON lists");
    td_tensor *t = begin_example(d);
    if (!td_json_read_nested(d->reader, value, t, d->err)) return td_spec_blame(d->spec, d->err);
    return make_batch_of_one(d, t);
}

static bool decode_saved(const decoding *d, td_str file) {
    td_tensor *t = begin_example(d);
    t->dtype = d->spec->dtype;
    if (!td_saved_read(file, t, d->reader->arena, d->err))
        return td_error_prefix(d->err, "the input must be a tensor saved by torch.save, but ");
    return make_batch_of_one(d, t);
}

/* Its first character if it starts as JSON, which no image does, nor its base64; or else NUL. */
static char json_opener(td_str payload) {
    td_str text = td_str_trim(td_str_skip_bom(payload));
    if (!text.len || !strchr("[{\"", text.ptr[0])) return '\0';
    return text.ptr[0];
}

/* A handler gets what is sent to /v2 as well. None of those that the presets stand in for takes an
 * object, so that is left to the protocol. */
static bool is_for_tensors(const td_pipeline *p, const td_wire_request *request,
                           const td_input *parts) {
    if (request->kind != TD_KIND_OIP) return false;
    return !p->preset || request->input_count != 1 || json_opener(parts[0].value) == '{';
}

static bool decode_wrapped(const decoding *d, const td_wrapped *wrapped, const td_specs *outputs) {
    td_job *job = d->job;
    job->wrapped = true;
    if (td_pipeline_answers(d->pipeline, job)) outputs = &td_wrapped_bytes;
    td_str file = {0};
    if (!td_wrapped_read(wrapped, outputs, d->reader, &file, &job->oip, d->err)) return false;
    bool ok = d->pipeline->pre ? decode_image(d, file) : decode_saved(d, file);
    job->kind = TD_KIND_OIP;
    return ok;
}

bool td_pipeline_decode(const td_pipeline *p, td_job *job, const td_wire_request *request,
                        const td_input *parts, const td_signature *signature,
                        td_json_reader *reader, td_error *err) {
    td_json list;
    /* Python may take the classifier's place, and that needs an envelope for instances. */
    if (request->kind != TD_KIND_OIP && request->input_count == 1 &&
        p->preset != TD_PRESET_IMAGE_CLASSIFIER &&
        td_instances_find(&list, parts[0].value, &signature->inputs, reader))
        return td_instances_read(job, &list, &signature->inputs, p->pre, reader, err);
    if (!td_pipeline_decodes(p)) return td_job_decode(job, request, parts, signature, reader, err);
    decoding d = {p, job, &signature->inputs.items[0], reader, err};
    if (is_for_tensors(p, request, parts)) {
        td_wrapped wrapped;
        return td_wrapped_find(&wrapped, request, parts, reader)
                   ? decode_wrapped(&d, &wrapped, &signature->outputs)
                   : td_job_decode(job, request, parts, signature, reader, err);
    }
    td_str payload = {0};
    if (!find_payload(&d, parts, request->input_count, &payload)) return false;
    if (!p->pre) return decode_saved(&d, payload);
    char opener = json_opener(payload);
    if (!p->preset && (opener == '[' || td_npy_sniff(payload)))
        return td_job_decode(job, request, parts, signature, reader, err);
    if (!opener) return decode_image(&d, payload);

    td_json root;
    if (!td_json_read(reader, payload, &root, err))
        return td_error_prefix(err, "the input is neither an image nor JSON: ");
    td_str text = p->preset && root.kind != TD_JSON_STRING ? (td_str){0} : td_instance_image(root);
    if (text.ptr) return decode_image(&d, text);
    return p->preset ? decode_pixels(&d, &root)
                     : td_job_decode(job, request, parts, signature, reader, err);
}

static bool write_argmax(const td_tensor *row, td_writer *w, td_error *err) {
    size_t count = td_tensor_count(row), place = 0;
    if (count == 0 || row->dtype == TD_BYTES) return td_fail(err, TD_INVALID, "it has no scores");
    double *scores = td_malloc(count * sizeof *scores);
    td_scores_load(row, 0, count, scores);
    td_scores_top(scores, count, 1, &place);
    free(scores);
    int64_t number = (int64_t)place;
    return td_saved_write(w, &(td_tensor){.dtype = TD_INT64, .data = &number}, err);
}

static bool write_saved(td_preset preset, td_tensor t, td_writer *w, td_error *err) {
    if (t.rank > 0 && t.shape[0] == 1) t = td_tensor_row(&t, 0);
    if (preset == TD_PRESET_MNIST ? write_argmax(&t, w, err) : td_saved_write(w, &t, err))
        return true;
    return td_fail(err, TD_MODEL_FAILED, "the model's output cannot be sent: %s", err->message);
}

bool td_pipeline_write(const td_pipeline *p, const td_job *job, const td_tensor *outputs,
                       td_writer *w, td_error *err) {
    if (!p->post) return write_saved(p->preset, outputs[0], w, err);
    return td_postprocess_write(p->post, &outputs[p->post->output], job->unbatched, w, err);
}
