#include "worker/joiner.h"

typedef struct {
    td_joiner *joiner;
    const td_signature *signature;
    const td_job *jobs;
    size_t count;
    td_arena *arena;
} group;

static void stop_joining(td_joiner *joiner, td_plugin_level level, const char *why) {
    td_plugin_host *host = &joiner->runtime->host.services;
    if (joiner->joining) host->log(host, level, "requests run one at a time: %s", why);
    joiner->joining = false;
}

/* A runtime may know nothing of its input, but a pipeline makes it of rows. */
static bool is_joinable(td_signature signature, const td_pipeline *pipeline, td_error *why) {
    td_tensor_spec rows = {.name = "", .dtype = TD_FP32, .rank = 1, .shape = {TD_ANY_SIZE}};
    if (td_pipeline_decodes(pipeline) && signature.inputs.items[0].rank == TD_ANY_RANK)
        signature.inputs.items = &rows;
    return td_signature_joinable(&signature, why);
}

void td_joiner_init(td_joiner *joiner, td_runtime *runtime, td_results *results) {
    *joiner = (td_joiner){.runtime = runtime, .results = results, .joining = true};
    td_plugin_level level = runtime->host.config->batch_size > 1 ? TD_PLUGIN_INFO : TD_PLUGIN_DEBUG;
    td_error why;
    if (runtime->host.never_join) stop_joining(joiner, level, runtime->host.never_join);
    if (!is_joinable(runtime->host.signature, results->pipeline, &why))
        stop_joining(joiner, level, why.message);
}

/* The outputs, or NULL if the job failed. */
static const td_tensor *run_single(td_joiner *joiner, const td_job *job) {
    td_error err;
    const td_tensor *outputs = td_runtime_run(joiner->runtime, job->inputs, &err);
    if (outputs)
        td_results_answer(joiner->results, job, outputs);
    else
        td_results_fail(joiner->results, job->index, &err);
    return outputs;
}

static int64_t rows_of(const td_job *job) {
    return job->inputs[0].shape[0];
}

static bool has_rows(const td_tensor *tensors, size_t count, int64_t rows) {
    for (size_t i = 0; i < count; i++)
        if (tensors[i].rank < (tensors[i].keys ? 2 : 1) || tensors[i].shape[0] != rows)
            return false;
    return rows > 0;
}

static bool can_join(const td_job *first, const td_job *other, size_t input_count) {
    for (size_t i = 0; i < input_count; i++)
        if (first->inputs[i].dtype != other->inputs[i].dtype ||
            !td_tensor_same_shape(&first->inputs[i], &other->inputs[i], 1))
            return false;
    return has_rows(other->inputs, input_count, rows_of(other));
}

/* Moves the jobs that can join the first up behind it, and returns the group's size. */
static size_t gather(td_job *jobs, size_t count, size_t input_count) {
    if (!has_rows(jobs[0].inputs, input_count, rows_of(&jobs[0]))) return 1;
    size_t size = 1;
    for (size_t i = 1; i < count; i++) {
        if (!can_join(&jobs[0], &jobs[i], input_count)) continue;
        td_job member = jobs[i];
        jobs[i] = jobs[size];
        jobs[size++] = member;
    }
    return size;
}

static td_tensor concatenate(const group *g, size_t input, int64_t rows) {
    td_tensor joined = g->jobs[0].inputs[input];
    joined.shape[0] = rows;
    char *to = td_tensor_allocate(&joined, g->arena);
    for (size_t i = 0; i < g->count; i++) {
        const td_tensor *part = &g->jobs[i].inputs[input];
        to = mempcpy(to, part->data, td_tensor_bytes(part));
    }
    return joined;
}

/* Outputs with a row for each input row, or NULL. */
static const td_tensor *run_joined(const group *g) {
    int64_t rows = 0;
    for (size_t i = 0; i < g->count; i++) rows += rows_of(&g->jobs[i]);
    td_tensor *inputs = td_arena_alloc(g->arena, g->signature->inputs.count * sizeof *inputs);
    for (size_t i = 0; i < g->signature->inputs.count; i++) inputs[i] = concatenate(g, i, rows);
    td_error ignored; /* the single runs that follow will find whose it is */
    const td_tensor *outputs = td_runtime_run(g->joiner->runtime, inputs, &ignored);
    if (!outputs || has_rows(outputs, g->signature->outputs.count, rows)) return outputs;
    stop_joining(g->joiner, TD_PLUGIN_WARN, "an output does not have a row for each input row");
    return NULL;
}

static void run_together(const group *g) {
    const td_tensor *outputs = run_joined(g);
    if (!outputs) {
        for (size_t i = 0; i < g->count; i++) run_single(g->joiner, &g->jobs[i]);
        return;
    }
    td_plugin_host *host = &g->joiner->runtime->host.services;
    host->log(host, TD_PLUGIN_DEBUG, "answered %zu requests from one run", g->count);
    size_t output_count = g->signature->outputs.count;
    td_tensor *own = td_arena_alloc(g->arena, output_count * sizeof *own);
    int64_t first = 0;
    for (const td_job *job = g->jobs; job < g->jobs + g->count; first += rows_of(job++)) {
        for (size_t i = 0; i < output_count; i++)
            own[i] = td_tensor_rows(&outputs[i], first, rows_of(job));
        td_results_answer(g->joiner->results, job, own);
    }
}

/* Whether the trial passed. One in which a job fails by itself shows nothing. */
static bool run_trial(const group *g) {
    size_t output_count = g->signature->outputs.count;
    const td_tensor *joined = run_joined(g);
    td_tensor *kept = joined ? td_arena_alloc(g->arena, output_count * sizeof *kept) : NULL;
    for (size_t i = 0; kept && i < output_count; i++)
        kept[i] = td_tensor_clone(&joined[i], g->arena);

    bool all_ran = true, same = true;
    int64_t first = 0;
    for (const td_job *job = g->jobs; job < g->jobs + g->count; first += rows_of(job++)) {
        const td_tensor *alone = run_single(g->joiner, job);
        if (!alone) all_ran = false;
        for (size_t i = 0; alone && kept && same && i < output_count; i++) {
            td_tensor share = td_tensor_rows(&kept[i], first, rows_of(job));
            same = td_tensor_close(&alone[i], &share);
        }
    }
    if (!same)
        stop_joining(g->joiner, TD_PLUGIN_WARN, "joining them changed the model's answers");
    else if (!kept && all_ran)
        stop_joining(g->joiner, TD_PLUGIN_WARN, "the model failed when they were joined");
    return kept && same && all_ran;
}

static bool all_equal(const group *g) {
    for (size_t j = 1; j < g->count; j++)
        for (size_t i = 0; i < g->signature->inputs.count; i++)
            if (!td_tensor_equal(&g->jobs[0].inputs[i], &g->jobs[j].inputs[i])) return false;
    return true;
}

static void run_group(const group *g) {
    td_joiner *joiner = g->joiner;
    unsigned *passed = &joiner->passed_different;
    if (*passed < TD_JOIN_TRIALS && all_equal(g)) passed = &joiner->passed_equal;
    if (*passed >= TD_JOIN_TRIALS && ++joiner->groups % TD_JOIN_TRIAL_EVERY != 0)
        run_together(g);
    else if (run_trial(g) && *passed < TD_JOIN_TRIALS)
        ++*passed;
}

void td_joiner_run(td_joiner *joiner, td_job *jobs, size_t count, td_arena *arena) {
    const td_signature *signature = &joiner->runtime->host.signature;
    for (size_t at = 0, size; at < count; at += size) {
        size = joiner->joining ? gather(jobs + at, count - at, signature->inputs.count) : 1;
        if (size == 1)
            run_single(joiner, &jobs[at]);
        else
            run_group(&(group){joiner, signature, jobs + at, size, arena});
    }
}
