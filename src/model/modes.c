#include "model/modes.h"

#include "base/log.h"
#include "wire/wire.h"

enum { MAX_RANKS = 256, MAX_RANK_THREADS = 4096 };
/* TorchServe sets no limit on a coroutine, so the usual default would cut off what worked there. */
#define ASYNC_TIMEOUT_US (3600 * TD_SECOND)

typedef struct {
    const td_settings *settings;
    const td_package *package;
} reading;

static void ignore(const reading *r, td_setting id, const char *reason) {
    td_log(TD_WARN, "%s of %s is ignored: %s", td_setting_rows[id].yaml, r->package->name, reason);
}

static bool python_mode(const reading *r, td_setting id) {
    if (!td_enabled(r->settings, id)) return false;
    if (r->package->native) ignore(r, id, "it is for Python handlers");
    return !r->package->native;
}

static void ignore_if_given(const reading *r, td_setting id, const char *reason) {
    if (td_source_of(r->settings, id) != TD_FROM_DEFAULT) ignore(r, id, reason);
}

static void read_lanes(td_sched_policy *policy, const reading *r) {
    const td_settings *s = r->settings;
    bool continuous = python_mode(r, TD_S_CONTINUOUS);
    if (python_mode(r, TD_S_ASYNC)) {
        if (continuous) ignore(r, TD_S_CONTINUOUS, "asyncCommunication is on too");
        policy->lanes = TD_LANES_CONCURRENT;
        policy->places = (uint32_t)td_number(s, TD_S_ASYNC_LIMIT);
        if (td_source_of(s, TD_S_RESPONSE_TIMEOUT) == TD_FROM_DEFAULT)
            policy->response_timeout_us = ASYNC_TIMEOUT_US;
        return;
    }
    ignore_if_given(r, TD_S_ASYNC_LIMIT, "it needs asyncCommunication");
    if (!continuous) return;
    policy->lanes = TD_LANES_STEPPING;
    policy->places = policy->batch_size;
}

static void read_sequences(td_sched_policy *policy, const reading *r) {
    const td_settings *s = r->settings;
    if (!python_mode(r, TD_S_SEQUENCES)) {
        for (td_setting id = TD_S_SEQUENCE_IDLE; id <= TD_S_SEQUENCE_QUEUE; id++)
            ignore_if_given(r, id, "it needs sequenceBatching");
        return;
    }
    td_sequence_limits *limits = &policy->sequences;
    /* The second is how a client tells the handler to stop the stream that it is reading. */
    limits->most_sent = policy->lanes == TD_LANES_STEPPING ? 2 : 1;
    limits->most_jobs = limits->most_sent + (uint32_t)td_number(s, TD_S_SEQUENCE_QUEUE);
    limits->most_open = (uint32_t)td_number(s, TD_S_SEQUENCE_COUNT);
    limits->idle_us = td_number(s, TD_S_SEQUENCE_IDLE) * TD_MS;
    limits->life_us = td_number(s, TD_S_SEQUENCE_LIFE) * TD_MS;
    uint64_t all_jobs = (uint64_t)limits->most_open * limits->most_jobs;
    policy->queue_size = (uint32_t)TD_MIN(TD_MAX(all_jobs, policy->queue_size), INT32_MAX);
}

static bool is_torchrun_flag(const char *key) {
    static const char *const flags[] = {"nnodes",    "rdzv-backend",     "rdzv-endpoint",
                                        "rdzv-conf", "monitor-interval", "node-rank"};
    for (size_t i = 0; i < TD_COUNT(flags); i++)
        if (strcmp(key, flags[i]) == 0) return true;
    return false;
}

static bool read_count(const json_t *value, unsigned most, unsigned *count) {
    json_int_t number = json_integer_value(value);
    if (number < 1 || number > most) return false;
    *count = (unsigned)number;
    return true;
}

/* The reason if it cannot be followed, or NULL. */
static const char *read_torchrun_option(td_modes *modes, const char *key, json_t *value) {
    if (strcmp(key, "nproc-per-node") == 0)
        return read_count(value, MAX_RANKS, &modes->ranks) ? NULL : "expected 1 to 256";
    if (strcmp(key, "OMP_NUMBER_THREADS") == 0 || strcmp(key, "OMP_NUM_THREADS") == 0)
        return read_count(value, MAX_RANK_THREADS, &modes->rank_threads) ? NULL
                                                                         : "expected 1 to 4096";
    if (!is_torchrun_flag(key))
        return "torchd takes nproc-per-node, nnodes, node-rank, rdzv-backend, rdzv-endpoint, "
               "rdzv-conf, monitor-interval and OMP_NUMBER_THREADS";
    if (!json_is_string(value) && !json_is_number(value)) return "expected text or a number";
    json_object_set(modes->torchrun, key, value);
    return NULL;
}

static void read_torchrun(td_modes *modes, const reading *r) {
    const char *text = td_text(r->settings, TD_S_TORCHRUN), *key = NULL;
    json_t *given = json_loads(text, 0, NULL), *value = NULL;
    if (*text && !json_is_object(given)) ignore(r, TD_S_TORCHRUN, "expected a map");
    modes->torchrun = json_object();
    modes->ranks = TD_MAX(modes->parallel_level, 1U);
    json_object_foreach(given, key, value) {
        const char *reason = read_torchrun_option(modes, key, value);
        if (reason)
            td_log(TD_WARN, "%s in torchrun of %s is ignored: %s", key, r->package->name, reason);
    }
    modes->parallel_level = TD_MAX(modes->parallel_level, modes->ranks);
    json_decref(given);
}

static void read_parallelism(td_modes *modes, const reading *r) {
    const char *type = td_text(r->settings, TD_S_PARALLEL_TYPE);
    bool parallel = python_mode(r, TD_S_PARALLEL_TYPE);
    bool sized =
        td_enabled(r->settings, TD_S_PARALLEL_LEVEL) || *td_text(r->settings, TD_S_TORCHRUN);
    if (parallel && !sized) ignore(r, TD_S_PARALLEL_TYPE, "it needs parallelLevel or torchrun");
    if (!parallel || !sized) {
        ignore_if_given(r, TD_S_PARALLEL_LEVEL, "it needs parallelType");
        ignore_if_given(r, TD_S_TORCHRUN, "it needs parallelType");
        return;
    }
    modes->parallel_type = type;
    modes->parallel_level = (unsigned)td_number(r->settings, TD_S_PARALLEL_LEVEL);
    read_torchrun(modes, r);
    /* One process then drives all the GPUs, and the map only says how many. */
    if (strcmp(type, "custom") == 0) modes->ranks = 0;
    /* The server can take a batch back from one process only. */
    modes->policy.never_ahead = modes->ranks > 0;
}

void td_modes_init(td_modes *modes, const td_settings *s, const td_package *package) {
    *modes = (td_modes){.parallel_type = ""};
    modes->policy = (td_sched_policy){
        .queue_size = (uint32_t)td_number(s, TD_S_QUEUE_SIZE),
        .batch_size = (uint32_t)td_number(s, TD_S_BATCH_SIZE),
        .max_batch_bytes = TD_FRAME_MAX_BYTES / 2,
        .max_delay_us = td_number(s, TD_S_MAX_BATCH_DELAY) * TD_MS,
        .queue_timeout_us = td_number(s, TD_S_QUEUE_TIMEOUT) * TD_SECOND,
        .response_timeout_us = td_number(s, TD_S_RESPONSE_TIMEOUT) * TD_SECOND,
        .adaptive = td_enabled(s, TD_S_ADAPTIVE_BATCHING),
        .tickets = td_enabled(s, TD_S_JOB_TICKETS),
    };
    const reading r = {s, package};
    read_lanes(&modes->policy, &r);
    read_sequences(&modes->policy, &r);
    read_parallelism(modes, &r);
}

bool td_modes_settle(td_modes *modes, const td_settings *s, const td_package *package,
                     bool is_language) {
    if (modes->is_settled) return modes->is_language == is_language;
    modes->is_settled = true;
    modes->is_language = is_language;
    const reading r = {s, package};
    if (!is_language) {
        for (td_setting id = TD_S_SLOTS; id <= TD_S_TOKENIZER_FILE; id++)
            ignore_if_given(&r, id, "it is for native language models");
        return true;
    }
    if (modes->policy.batch_size > 1) ignore(&r, TD_S_BATCH_SIZE, "a language model has slots");
    if (modes->policy.max_delay_us)
        ignore_if_given(&r, TD_S_MAX_BATCH_DELAY, "a language model's requests join at every step");
    modes->policy.lanes = TD_LANES_STEPPING;
    modes->policy.places = (uint32_t)td_number(s, TD_S_SLOTS);
    modes->policy.batch_size = 1;
    return true;
}

void td_modes_fini(td_modes *modes) {
    json_decref(modes->torchrun);
}
