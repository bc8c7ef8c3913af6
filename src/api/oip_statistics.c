/* Triton's statistics, from a model's totals. */
#include "api/exchange.h"
#include "api/oip.h"

enum { NS_PER_US = 1000 };

static json_t *duration(uint64_t count, uint64_t us) {
    uint64_t ns = TD_MIN(us, (uint64_t)INT64_MAX / NS_PER_US) * NS_PER_US;
    return json_pack("{sI sI}", "count", (json_int_t)count, "ns", (json_int_t)ns);
}

/* A worker decodes, runs and encodes in one go, so all of its time counts as inference. */
static json_t *with_compute(json_t *doc, uint64_t count, uint64_t us) {
    json_object_set_new(doc, "compute_input", duration(count, 0));
    json_object_set_new(doc, "compute_infer", duration(count, us));
    json_object_set_new(doc, "compute_output", duration(count, 0));
    return doc;
}

static json_t *describe(const td_model *m) {
    const td_totals *t = &m->meters.totals;
    json_t *batches = json_array();
    uint64_t executions = 0;
    for (uint32_t size = 0; size < t->batch_sizes; size++) {
        td_tally runs = t->batches[size];
        executions += runs.count;
        if (runs.count)
            json_array_append_new(batches, with_compute(json_pack("{si}", "batch_size", (int)size),
                                                        runs.count, runs.us));
    }
    json_t *requests = json_pack(
        "{so so so so so}", "success", duration(t->answered.count, t->answered.us), "fail",
        duration(t->failed.count, t->failed.us), "queue", duration(t->answered.count, t->queued_us),
        "cache_hit", duration(0, 0), "cache_miss", duration(0, 0));
    with_compute(requests, t->answered.count, t->answered.us - t->queued_us);
    uint64_t last_ms =
        t->last_arrived_us ? (td_wall_us() - (td_now_us() - t->last_arrived_us)) / TD_MS : 0;
    return json_pack("{so so sI sI sI so so}", "name", td_json_text(m->package.name), "version",
                     td_json_text(m->package.version), "last_inference", (json_int_t)last_ms,
                     "inference_count", (json_int_t)t->answered.count, "execution_count",
                     (json_int_t)executions, "inference_stats", requests, "batch_stats", batches);
}

void td_route_statistics(td_exchange *x) {
    td_str name = x->params.model, version = x->params.version;
    if (name.len && !td_exchange_model(x)) return;
    json_t *list = json_array();
    TD_EACH(td_model, m, &x->api->registry->models, link) {
        if ((name.len ? td_str_is(name, m->package.name)
                      : !td_registry_hides(x->api->registry, m)) &&
            (!version.len || td_str_is(version, m->package.version)))
            json_array_append_new(list, describe(m));
    }
    td_answer_json(x, 200, json_pack("{so}", "model_stats", list));
}
