/* Triton's model configuration, as far as it is true of a model of ours. */
#include <stdlib.h>

#include "api/exchange.h"
#include "api/oip.h"
#include "model/worker.h"

/* Triton's `dims` are never empty, so a tensor of one dimension cannot give up its first. */
static bool all_have_batch_dimension(const json_t *tensors) {
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *shape = json_object_get(json_array_get(tensors, i), "shape");
        if (json_array_size(shape) < 2 || json_integer_value(json_array_get(shape, 0)) != -1)
            return false;
    }
    return json_array_size(tensors) > 0;
}

static json_t *data_type_of(const json_t *tensor) {
    td_str name = td_str_of(td_json_get_text(tensor, "datatype"));
    if (td_str_is(name, "BYTES")) name = TD_STR("STRING");
    if (td_str_is(name, "ANY")) name = TD_STR("INVALID"); /* Triton's word for one not given */
    return json_sprintf("TYPE_%s", name.ptr);
}

static json_t *list_tensors(const json_t *tensors, bool batched) {
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *tensor = json_array_get(tensors, i);
        json_t *dims = json_copy(json_object_get(tensor, "shape"));
        if (batched) json_array_remove(dims, 0);
        json_array_append_new(list,
                              json_pack("{sO* so* so*}", "name", json_object_get(tensor, "name"),
                                        "data_type", data_type_of(tensor), "dims", dims));
    }
    return list;
}

static void add_group(json_t *groups, const td_model *m, int gpu_id, unsigned count) {
    char *name = td_format("%s_%zu", m->package.name, json_array_size(groups));
    bool on_gpu = gpu_id != TD_NO_GPU;
    json_array_append_new(groups,
                          json_pack("{so ss si so}", "name", td_json_text(name), "kind",
                                    on_gpu ? "KIND_GPU" : "KIND_CPU", "count", (int)count, "gpus",
                                    on_gpu ? json_pack("[i]", gpu_id) : json_array()));
    free(name);
}

/* One for each device, since Triton's `count` is for each of a group's GPUs. */
static json_t *list_groups(const td_model *m) {
    json_t *groups = json_array();
    for (int gpu_id = TD_NO_GPU; gpu_id < TD_MAX_GPUS; gpu_id++) {
        unsigned count = 0;
        TD_EACH(td_worker, w, &m->workers, link) count += w->gpu_id == gpu_id && !w->retiring;
        if (count) add_group(groups, m, gpu_id, count);
    }
    return groups;
}

static void add_scheduling(json_t *doc, const td_sched_policy *policy) {
    if (policy->sequences.most_open) {
        json_object_set_new(doc, "sequence_batching",
                            json_pack("{sI}", "max_sequence_idle_microseconds",
                                      (json_int_t)policy->sequences.idle_us));
    } else if (policy->batch_size > 1) {
        json_object_set_new(
            doc, "dynamic_batching",
            json_pack("{sI}", "max_queue_delay_microseconds", (json_int_t)policy->max_delay_us));
    }
    json_object_set_new(doc, "model_transaction_policy",
                        json_pack("{sb}", "decoupled", policy->lanes == TD_LANES_STEPPING));
}

void td_route_model_config(td_exchange *x) {
    const td_model *m = td_oip_described_model(x);
    if (!m) return;
    const json_t *inputs = json_object_get(m->metadata, "inputs");
    const json_t *outputs = json_object_get(m->metadata, "outputs");
    /* To Triton's clients a `max_batch_size` above 0 means a first dimension that `dims` omit. */
    bool batched = all_have_batch_dimension(inputs) && all_have_batch_dimension(outputs);
    json_int_t batch_size = (json_int_t)td_number(&m->settings, TD_S_BATCH_SIZE);
    json_t *doc =
        json_pack("{so so ss sI so so so s{s{so}}}", "name", td_json_text(m->package.name),
                  "platform", td_json_text(td_json_get_text(m->metadata, "platform")), "backend",
                  m->package.native ? m->package.native : "python", "max_batch_size",
                  batched ? batch_size : 0, "input", list_tensors(inputs, batched), "output",
                  list_tensors(outputs, batched), "instance_group", list_groups(m), "parameters",
                  "batchSize", "string_value", json_sprintf("%" JSON_INTEGER_FORMAT, batch_size));
    add_scheduling(doc, &m->sched.policy);
    td_answer_json(x, 200, doc);
}
