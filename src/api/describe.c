/* The routes that tell what is being served. */
#include <inttypes.h>

#include "api/describe.h"
#include "api/exchange.h"
#include "model/worker.h"

enum { PAGE_SIZE = 100 };

typedef struct {
    int64_t first, end;
} page;

static page page_of(const td_exchange *x) {
    int64_t limit = PAGE_SIZE, first = 0;
    td_str_to_int(td_str_of(td_exchange_param(x, "limit")), &limit);
    td_str_to_int(td_str_of(td_exchange_param(x, "next_page_token")), &first);
    if (limit < 0 || limit > PAGE_SIZE) limit = PAGE_SIZE;
    if (first < 0 || first > INT32_MAX) first = 0;
    return (page){first, first + limit};
}

/* Takes `shown`, the page's part of `count` items. */
static void answer_page(td_exchange *x, page p, const char *key, json_t *shown, int64_t count) {
    json_t *token = count >= p.end ? json_sprintf("%" PRId64, p.end) : NULL;
    td_answer_json(x, 200, json_pack("{so* so}", "nextPageToken", token, key, shown));
}

void td_answer_page(td_exchange *x, const char *key, json_t *items) {
    page p = page_of(x);
    int64_t count = (int64_t)json_array_size(items);
    json_t *shown = json_array();
    for (int64_t i = p.first; i < TD_MIN(p.end, count); i++)
        json_array_append(shown, json_array_get(items, (size_t)i));
    json_decref(items);
    answer_page(x, p, key, shown, count);
}

void td_route_list(td_exchange *x) {
    page p = page_of(x);
    int64_t count = 0;
    json_t *shown = json_array();
    TD_EACH(td_model, m, &x->api->registry->models, link) {
        if (count == p.end) break;
        if (!m->is_default || td_registry_hides(x->api->registry, m) || count++ < p.first) continue;
        json_array_append_new(shown,
                              json_pack("{so so}", "modelName", td_json_text(m->package.name),
                                        "modelUrl", td_json_text(m->url)));
    }
    answer_page(x, p, "models", shown, count);
}

static json_t *describe_worker(const td_worker *w) {
    td_timestamp started = td_timestamp_of(w->started_wall_us);
    return json_pack("{so ss ss sI si sb ss si so*}", "id", json_sprintf("%u", w->id), "startTime",
                     started.text, "status", td_worker_status(w), "memoryUsage",
                     (json_int_t)td_worker_memory(w), "pid", w->child.pid ? (int)w->child.pid : -1,
                     "gpu", w->gpu_id != TD_NO_GPU, "gpuUsage", "N/A", "restarts", (int)w->restarts,
                     "lastFailure", w->last_failure ? td_json_text(w->last_failure) : NULL);
}

static void set(json_t *doc, const char *key, json_t *value) {
    json_object_set_new(doc, key, value);
}

static void add_modes(json_t *doc, const td_model *m) {
    const td_sched_policy *policy = &m->modes.policy;
    const td_sequence_limits *sequences = &policy->sequences;
    set(doc, "parallelType", json_string(m->modes.parallel_type));
    set(doc, "parallelLevel", json_integer(m->modes.parallel_level));
    set(doc, "continuousBatching", json_boolean(policy->lanes == TD_LANES_STEPPING));
    set(doc, "asyncCommunication", json_boolean(policy->lanes == TD_LANES_CONCURRENT));
    set(doc, "useJobTicket", json_boolean(policy->tickets));
    set(doc, "stateful", json_boolean(sequences->most_open));
    set(doc, "sequenceMaxIdleMSec", json_integer((json_int_t)(sequences->idle_us / TD_MS)));
    set(doc, "sequenceTimeoutMSec", json_integer((json_int_t)(sequences->life_us / TD_MS)));
    set(doc, "maxNumSequence", json_integer(sequences->most_open));
    set(doc, "maxSequenceJobQueueSize", json_integer(sequences->most_jobs - sequences->most_sent));
}

json_t *td_describe_model(const td_model *m) {
    static const td_setting shown[] = {
        TD_S_BATCH_SIZE,   TD_S_MAX_BATCH_DELAY, TD_S_RESPONSE_TIMEOUT, TD_S_STARTUP_TIMEOUT,
        TD_S_RETRY_WINDOW, TD_S_CLIENT_TIMEOUT,  TD_S_USE_VENV};
    const td_package *p = &m->package;
    json_t *doc = json_object(), *workers = json_array();
    set(doc, "modelName", td_json_text(p->name));
    set(doc, "modelVersion", td_json_text(p->version));
    set(doc, "modelUrl", td_json_text(m->url));
    set(doc, "runtime", td_json_text(p->native ? p->native : p->runtime));
    set(doc, "runtimeReason", td_json_text(p->why));
    set(doc, "minWorkers", json_integer(m->min_workers));
    set(doc, "maxWorkers", json_integer(m->max_workers));
    for (size_t i = 0; i < TD_COUNT(shown); i++)
        set(doc, td_setting_rows[shown[i]].yaml, td_setting_json(&m->settings, shown[i]));
    set(doc, "deviceType", json_string(m->gpus.on_gpu ? "gpu" : "cpu"));
    if (m->gpus.id_count) set(doc, "deviceIds", json_array());
    for (unsigned i = 0; i < m->gpus.id_count; i++)
        json_array_append_new(json_object_get(doc, "deviceIds"), json_integer(m->gpus.ids[i]));
    add_modes(doc, m);
    if (m->modes.is_language)
        json_object_set(doc, "language", json_object_get(m->metadata, "language"));
    set(doc, "loadedAtStartup", json_boolean(m->at_startup));
    TD_EACH(td_worker, w, &m->workers, link) json_array_append_new(workers, describe_worker(w));
    set(doc, "workers", workers);
    uint32_t queued = m->sched.queued, size = TD_MAX(m->sched.policy.queue_size, queued);
    set(doc, "jobQueueStatus",
        json_pack("{si si}", "remainingCapacity", (int)(size - queued), "pendingRequests",
                  (int)queued));

    set(doc, "state", json_string(td_model_state_name(td_model_state_of(m))));
    if (m->failure.code != TD_OK) set(doc, "error", td_json_text(m->failure.message));
    if (m->failure.detail) set(doc, "traceback", td_json_text(m->failure.detail));
    return doc;
}

void td_route_describe(td_exchange *x) {
    td_model *m = td_exchange_model(x);
    if (!m) return;
    if (td_str_is_i(td_str_of(td_exchange_param(x, "customized")), "true")) {
        td_answer_customized(x, m);
    } else {
        td_answer_json(x, 200, json_pack("[o]", td_describe_model(m)));
    }
}

void td_route_describe_all(td_exchange *x) {
    if (!td_exchange_model(x)) return;
    json_t *all = json_array();
    TD_EACH(td_model, m, &x->api->registry->models, link) {
        if (td_str_is(x->params.model, m->package.name))
            json_array_append_new(all, td_describe_model(m));
    }
    td_answer_json(x, 200, all);
}
