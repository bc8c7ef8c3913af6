/* All that the console shows, in one answer; console/types.js describes it. It reads only sums that
 * are kept anyway, and the page works out the rates. A page asks every second, on the loop that
 * serves predictions, so the list of models is written as text, with no tree of values. */
#include "api/console.h"
#include "base/log_line.h"
#include "model/worker.h"

enum { MAX_REASONS = 3 };

static void add_name(td_buf *out, const char *name) {
    td_buf_add_str(out, TD_STR(",\""));
    td_buf_add_str(out, td_str_of(name));
    td_buf_add_str(out, TD_STR("\":"));
}

static void add_count(td_buf *out, const char *name, uint64_t count) {
    add_name(out, name);
    td_log_add_count(out, count);
}

static void add_flag(td_buf *out, const char *name, bool value) {
    if (!value) return;
    add_name(out, name);
    td_buf_add_str(out, TD_STR("true"));
}

/* `count` is at least 1. */
static void add_counts(td_buf *out, const char *name, const uint64_t *counts, size_t count) {
    add_name(out, name);
    for (size_t i = 0; i < count; i++) {
        td_buf_add_char(out, i ? ',' : '[');
        td_log_add_count(out, counts[i]);
    }
    td_buf_add_char(out, ']');
}

/* Takes `value`. */
static void add_json(td_buf *out, const char *name, json_t *value) {
    add_name(out, name);
    td_json_write(out, value, JSON_COMPACT);
    json_decref(value);
}

static void add_sums(td_buf *out, const td_meters *meters) {
    const td_totals *totals = &meters->totals;
    if (!totals->answered.count && !totals->failed.count) return;
    uint64_t outcomes[TD_REQUEST_OUTCOME_COUNT], batches = 0, batched = 0;
    for (size_t i = 0; i < TD_COUNT(outcomes); i++)
        outcomes[i] = (uint64_t)td_series_value(meters->outcomes[i]);
    for (uint32_t size = 0; size < totals->batch_sizes; size++) {
        batches += totals->batches[size].count;
        batched += totals->batches[size].count * size;
    }
    add_counts(out, "outcomes", outcomes, TD_COUNT(outcomes));
    td_buckets durations = td_series_buckets(meters->series[TD_METER_DURATION]);
    if (durations.counts) add_counts(out, "durations", durations.counts, durations.bound_count + 1);
    add_count(out, "totalUs", totals->answered.us);
    add_count(out, "queuedUs", totals->queued_us);
    add_count(out, "batches", batches);
    add_count(out, "batched", batched);
}

static bool chats(const td_model *m) {
    return json_is_true(json_object_get(m->metadata, "openai")) &&
           !json_object_get(json_object_get(m->metadata, "language"), "embeddingSize");
}

/* A guess, which only chooses the playground's first tab. */
static bool takes_images(const td_package *p) {
    static const char *const builtin[] = {"image_classifier", "image_segmenter", "object_detector"};
    for (size_t i = 0; i < TD_COUNT(builtin); i++)
        if (td_str_is(td_str_of(p->handler), builtin[i])) return true;
    return json_object_get(p->config, "preprocess") != NULL;
}

static void add_model(td_buf *out, const td_model *m, bool with_sums) {
    const td_package *p = &m->package;
    unsigned ready = 0, restarts = 0;
    TD_EACH(td_worker, w, &m->workers, link) {
        ready += w->state == TD_WORKER_READY && w->lane.accepting;
        restarts += w->restarts;
    }
    td_buf_add_str(out, TD_STR("{\"name\":"));
    td_log_add_json(out, td_str_of(p->name));
    td_log_add_member(out, "version", td_str_of(p->version));
    td_log_add_member(out, "state", td_str_of(td_model_state_name(td_model_state_of(m))));
    td_log_add_member(out, "runtime", td_str_of(p->native ? p->native : p->runtime));
    if (m->failure.code != TD_OK) td_log_add_member(out, "error", td_str_of(m->failure.message));
    add_flag(out, "isDefault", m->is_default);
    add_flag(out, "chats", chats(m));
    add_flag(out, "takesImages", takes_images(p));
    add_count(out, "addedUs", m->added_wall_us);
    add_count(out, "ready", ready);
    add_count(out, "wanted", m->target_workers);
    add_count(out, "restarts", restarts);
    add_count(out, "queued", m->sched.queued);
    if (with_sums) add_sums(out, &m->meters);
    td_buf_add_char(out, '}');
}

static void add_models(td_buf *out, const td_registry *r, bool with_sums) {
    const td_model *first = NULL;
    add_name(out, "models");
    td_buf_add_char(out, '[');
    TD_EACH(td_model, m, &r->models, link) {
        if (td_registry_hides(r, m)) continue;
        if (first) td_buf_add_char(out, ',');
        if (!first) first = m;
        add_model(out, m, with_sums);
    }
    td_buf_add_char(out, ']');

    td_buckets any = td_series_buckets(first ? first->meters.series[TD_METER_DURATION] : NULL);
    json_t *bounds = json_array(), *outcomes = json_array();
    for (size_t i = 0; i < any.bound_count; i++)
        json_array_append_new(bounds, json_real(any.bounds[i]));
    for (td_request_outcome outcome = 0; outcome < TD_REQUEST_OUTCOME_COUNT; outcome++)
        json_array_append_new(outcomes, json_string(td_request_outcome_name(outcome)));
    add_json(out, "bounds", bounds);
    add_json(out, "outcomeNames", outcomes);
}

static void add_reasons(td_buf *out, const td_registry *r) {
    json_t *reasons = td_registry_not_ready(r);
    add_count(out, "reasonCount", json_array_size(reasons));
    while (json_array_size(reasons) > MAX_REASONS)
        json_array_remove(reasons, json_array_size(reasons) - 1);
    add_json(out, "reasons", reasons);
}

/* Of one model only, since it reads a file for each worker. */
static void add_description(td_buf *out, const td_exchange *x) {
    const char *name = td_exchange_param(x, "model"), *version = td_exchange_param(x, "version");
    td_error absent;
    const td_model *m =
        name ? td_registry_find(x->api->registry, td_str_of(name), td_str_of(version), &absent)
             : NULL;
    if (m) add_json(out, "described", td_describe_model(m));
}

void td_route_console_state(td_exchange *x) {
    const td_api *api = x->api;
    const td_registry *r = api->registry;
    bool has_metrics = td_enabled(api->settings, TD_S_ENABLE_METRICS_API);
    td_buf out = {0};
    td_buf_add_str(&out, TD_STR("{\"torchd\":\"" TORCHD_VERSION "\""));
    td_log_add_member(&out, "host", td_metrics_host(r->host->metrics));
    add_count(&out, "startedUs", api->started_wall_us);
    add_count(&out, "uptimeUs", td_now_us() - api->started_us);
    add_count(&out, "maxRequestBytes", api->limits.max_body_bytes);
    add_flag(&out, "hasMetrics", has_metrics);
    add_flag(&out, "hasModelApi", td_enabled(api->settings, TD_S_ENABLE_MODEL_API));
    add_flag(&out, "needsInferenceKey", td_playground_needs_key(x->port));
    add_reasons(&out, r);
    add_json(&out, "failures", td_registry_failures(r));
    add_models(&out, r, has_metrics);
    add_description(&out, x);
    td_buf_add_str(&out, TD_STR("}\n"));
    td_answer_text(x, 200, "application/json", td_buf_str(&out));
    td_buf_fini(&out);
}
