#include "model/worker.h"

enum {
    FIRST_TOKEN,
    READ,
    REUSED,
    WRITTEN,
    PREEMPTED,
    RATE,
    SLOTS,
    BUSY_SLOTS,
    CACHE,
    BUSY_CACHE,
    USED_CACHE,
};

static const double seconds[] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120};

static const td_metric metrics[TD_TOKEN_METER_COUNT] = {
    [FIRST_TOKEN] = {"torchd_time_to_first_token_seconds", "From arrival to the first token",
                     TD_HISTOGRAM, seconds, TD_COUNT(seconds)},
    [READ] = {"torchd_prompt_tokens_total", "Tokens in prompts", TD_COUNTER, NULL, 0},
    [REUSED] = {"torchd_cached_prompt_tokens_total", "Those that the cache held already",
                TD_COUNTER, NULL, 0},
    [WRITTEN] = {"torchd_generated_tokens_total", "Tokens written", TD_COUNTER, NULL, 0},
    [PREEMPTED] = {"torchd_preemptions_total", "Requests that a full cache made wait again",
                   TD_COUNTER, NULL, 0},
    [RATE] = {"torchd_tokens_per_second", "Tokens written, just now", TD_GAUGE, NULL, 0},
    [SLOTS] = {"torchd_slots", "Requests that the ready workers can run together", TD_GAUGE, NULL,
               0},
    [BUSY_SLOTS] = {"torchd_slots_busy", "Requests that they run", TD_GAUGE, NULL, 0},
    [CACHE] = {"torchd_cache_tokens", "The room in their key-value caches", TD_GAUGE, NULL, 0},
    [BUSY_CACHE] = {"torchd_cache_tokens_busy", "What running requests hold of it", TD_GAUGE, NULL,
                    0},
    [USED_CACHE] = {"torchd_cache_tokens_used", "That, and what is kept for later prompts",
                    TD_GAUGE, NULL, 0},
};

void td_token_meters_init(td_token_meters *t, const td_meters *others) {
    td_pair labels[] = {{TD_STR("model"), td_str_of(others->name)},
                        {TD_STR("version"), td_str_of(others->version)}};
    for (size_t i = 0; i < TD_TOKEN_METER_COUNT; i++)
        if (!t->series[i])
            t->series[i] = td_series_hold(others->metrics, &metrics[i], labels, TD_COUNT(labels));
}

void td_token_meters_fini(td_token_meters *t) {
    for (size_t i = 0; i < TD_TOKEN_METER_COUNT; i++) td_series_release(t->series[i]);
}

void td_token_meters_first(td_token_meters *t, uint64_t waited_us) {
    td_series_record(t->series[FIRST_TOKEN], (double)waited_us / 1e6);
}

bool td_token_meters_report(td_token_meters *t, td_wire_tokens *latest, td_str payload) {
    if (payload.len != sizeof *latest) return false;
    memcpy(latest, payload.ptr, sizeof *latest);
    td_series_record(t->series[READ], latest->read);
    td_series_record(t->series[REUSED], latest->reused);
    td_series_record(t->series[WRITTEN], latest->written);
    td_series_record(t->series[PREEMPTED], latest->preempted);
    return true;
}

void td_token_meters_sample(const td_model *m) {
    const json_t *cache = json_object_get(json_object_get(m->metadata, "language"), "cacheSize");
    double sums[TD_TOKEN_METER_COUNT] = {0};
    TD_EACH(td_worker, w, &m->workers, link) {
        if (w->state != TD_WORKER_READY) continue;
        sums[RATE] += w->tokens.written_per_ks / 1e3;
        sums[SLOTS] += m->modes.policy.places;
        sums[BUSY_SLOTS] += w->tokens.busy_slots;
        sums[CACHE] += json_number_value(cache);
        sums[BUSY_CACHE] += w->tokens.busy_cache_tokens;
        sums[USED_CACHE] += w->tokens.cache_tokens;
    }
    for (size_t i = RATE; i < TD_TOKEN_METER_COUNT; i++)
        td_series_record(m->token_meters.series[i], sums[i]);
}
