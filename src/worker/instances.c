#include "worker/instances.h"

#include "tensor/json_write.h"

/* A file of a hundred bytes can become a tensor of megabytes. */
enum { MAX_IMAGES = 256 };

static bool find_field(td_json object, const char *name, td_json *value) {
    for (td_str key; td_json_take_field(&object, &key, value);)
        if (td_str_is(key, name)) return true;
    return false;
}

bool td_instances_find(td_json *list, td_str body, const td_specs *inputs, td_json_reader *reader) {
    td_str text = td_str_trim(td_str_skip_bom(body)), mark = TD_STR("\"instances\"");
    td_json root, first;
    td_error ignored; /* whoever reads it next reports that */
    /* The search spares other JSON from being parsed twice. */
    if (!td_str_starts_i(text, "{") || !memmem(text.ptr, text.len, mark.ptr, mark.len) ||
        !td_json_read(reader, body, &root, &ignored) || !find_field(root, "instances", list) ||
        list->kind != TD_JSON_ARRAY)
        return false;
    td_json rest = *list;
    return !td_specs_find(inputs, TD_STR("instances")) ||
           (td_json_take_item(&rest, &first) && first.kind == TD_JSON_OBJECT &&
            !td_json_b64(&first).ptr);
}

static bool has_names(const td_json *instance) {
    return instance->kind == TD_JSON_OBJECT && !td_json_b64(instance).ptr;
}

td_json td_instance_unwrap(td_json instance) {
    td_json rest = instance, value, another;
    td_str name;
    bool lone = has_names(&instance) && td_json_take_field(&rest, &name, &value) &&
                !td_json_take_field(&rest, &name, &another);
    return lone ? value : instance;
}

td_str td_instance_image(td_json instance) {
    td_json value = td_instance_unwrap(instance);
    return value.kind == TD_JSON_STRING ? value.string : td_json_b64(&value);
}

static bool stack_image(const td_tensor *image, size_t place, size_t count, td_tensor *all,
                        td_arena *arena, td_error *err) {
    if (place == 0) {
        *all = *image;
        all->shape[0] = (int64_t)count;
        if (!td_tensor_check_shape(all, err)) return td_error_prefix(err, "with the others, ");
        td_tensor_allocate(all, arena);
    }
    if (!td_tensor_same_shape(all, image, 1))
        return td_fail(err, TD_INVALID,
                       "its size is not the first's; send it by itself, or have preprocess crop");
    size_t bytes = td_tensor_bytes(image);
    memcpy((char *)all->data + place * bytes, image->data, bytes);
    return true;
}

static bool read_images(td_job *job, td_json list, const td_preprocess *pre, td_arena *arena,
                        td_error *err) {
    if (job->instances > MAX_IMAGES)
        return td_fail(err, TD_INVALID, "the request has %zu images, and the limit is %d",
                       job->instances, MAX_IMAGES);
    td_json instance;
    for (size_t place = 0; td_json_take_item(&list, &instance); place++) {
        td_str file = td_instance_image(instance);
        td_arena scratch = {0};
        td_tensor image;
        bool foreign = false;
        bool ok = (file.ptr || td_fail(err, TD_INVALID, "it is no image, as the first is")) &&
                  td_preprocess_run(pre, file, &scratch, &image, &foreign, err) &&
                  stack_image(&image, place, job->instances, job->inputs, arena, err);
        td_arena_fini(&scratch);
        if (!ok) return td_error_prefix(err, "instance %zu: ", place);
    }
    return true;
}

/* `marks` has room for the inputs. */
static bool check_names(td_json instance, const td_specs *specs, td_tensor *marks, td_error *err) {
    if (!has_names(&instance)) {
        if (specs->count == 1) return true;
        td_fail(err, TD_INVALID, "it must be an object of named inputs");
        return td_specs_explain(specs, "inputs", err);
    }
    for (size_t i = 0; i < specs->count; i++) marks[i].data = NULL;
    td_str name;
    for (td_json value; td_json_take_field(&instance, &name, &value);) {
        td_tensor *mark = td_inputs_claim(specs, marks, name, err);
        if (!mark) return false;
        mark->data = "";
    }
    return td_inputs_complete(specs, marks, err);
}

static bool read_tensors(td_job *job, const td_json *list, const td_specs *specs,
                         td_json_reader *reader, td_error *err) {
    td_json rest = *list, instance;
    for (size_t place = 0; td_json_take_item(&rest, &instance); place++)
        if (!check_names(instance, specs, job->inputs, err))
            return td_error_prefix(err, "instance %zu: ", place);
    td_json *rows = td_arena_alloc(reader->arena, job->instances * sizeof *rows);
    for (size_t i = 0; i < specs->count; i++) {
        const td_tensor_spec *spec = &specs->items[i];
        rest = *list;
        for (td_json *row = rows; td_json_take_item(&rest, &instance); row++)
            if (!has_names(&instance) || !find_field(instance, spec->name, row)) *row = instance;
        td_tensor *t = &job->inputs[i];
        *t = td_tensor_of(spec->dtype);
        if (!td_json_read_rows(reader, rows, job->instances, t, err))
            return td_spec_blame(spec, err);
        if (t->rank == 1 && spec->rank == 2) t->shape[t->rank++] = 1; /* a lone number a row */
    }
    return true;
}

/* A model with no batch dimension can take one instance. */
static bool unstack(td_job *job, const td_specs *specs) {
    if (job->instances > 1) return false;
    for (size_t i = 0; i < specs->count; i++) {
        td_tensor whole = td_tensor_row(&job->inputs[i], 0);
        if (!td_spec_fits(&specs->items[i], &whole)) return false;
    }
    for (size_t i = 0; i < specs->count; i++) job->inputs[i] = td_tensor_row(&job->inputs[i], 0);
    job->unbatched = false;
    return true;
}

bool td_instances_read(td_job *job, const td_json *list, const td_specs *inputs,
                       const td_preprocess *pre, td_json_reader *reader, td_error *err) {
    td_json rest = *list, first;
    if (!td_json_take_item(&rest, &first))
        return td_fail(err, TD_INVALID, "\"instances\" must hold at least one");
    job->kind = TD_KIND_PREDICT;
    job->instances = td_json_length(list);
    job->unbatched = true;
    job->inputs = td_arena_alloc(reader->arena, inputs->count * sizeof *job->inputs);
    if (pre && td_instance_image(first).ptr ? !read_images(job, *list, pre, reader->arena, err)
                                            : !read_tensors(job, list, inputs, reader, err))
        return false;
    for (size_t i = 0; i < inputs->count; i++) {
        const td_tensor *t = &job->inputs[i];
        if (td_spec_fits(&inputs->items[i], t) || unstack(job, inputs)) continue;
        td_fail(err, TD_INVALID, "with each instance as a row its shape is %s",
                td_shape_text_of(t->shape, t->rank).text);
        return td_spec_blame(&inputs->items[i], err);
    }
    return true;
}

/* A fixed size may equal the count by chance, though exporters often declare 1 for any. */
static bool has_rows(const td_job *job, const td_signature *signature, size_t index,
                     const td_tensor *t, bool of_scores) {
    const td_tensor_spec *spec = &signature->outputs.items[index];
    return job->unbatched && t->rank > (of_scores || t->keys ? 1 : 0) &&
           t->shape[0] == (int64_t)job->instances &&
           (spec->shape[0] <= 1 || td_signature_has_rows(signature, spec));
}

static void write_prediction(const td_job *job, const td_signature *signature,
                             const td_tensor *outputs, int64_t place, td_writer *w) {
    const td_specs *specs = &signature->outputs;
    for (size_t i = 0; i < specs->count; i++) {
        if (specs->count > 1) {
            td_writer_char(w, i ? ',' : '{');
            td_json_write_string(w, td_str_of(specs->items[i].name));
            td_writer_char(w, ':');
        }
        td_tensor t = outputs[i];
        if (has_rows(job, signature, i, &t, false)) t = td_tensor_row(&t, place);
        td_json_write_nested(w, &t);
    }
    if (specs->count > 1) td_writer_char(w, '}');
}

bool td_instances_write(const td_job *job, const td_signature *signature,
                        const td_postprocess *post, const td_tensor *outputs, td_writer *w,
                        td_error *err) {
    for (size_t i = 0; job->instances > 1 && i < signature->outputs.count; i++) {
        const td_tensor *t = &outputs[i];
        if ((post && i != post->output) || has_rows(job, signature, i, t, post)) continue;
        return td_fail(err, TD_INVALID,
                       "output '%s', of shape %s, has no row for each instance; send one at a time",
                       signature->outputs.items[i].name, td_shape_text_of(t->shape, t->rank).text);
    }
    td_writer_text(w, TD_PREDICTIONS_START);
    for (int64_t place = 0; place < (int64_t)job->instances; place++) {
        if (place) td_writer_char(w, ',');
        if (!post) {
            write_prediction(job, signature, outputs, place, w);
            continue;
        }
        td_tensor scores = outputs[post->output];
        if (job->instances > 1) scores = td_tensor_rows(&scores, place, 1);
        if (!td_postprocess_write(post, &scores, job->unbatched, w, err)) return false;
    }
    td_writer_text(w, "]}");
    return true;
}
