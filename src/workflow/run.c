/* A run is a client of its nodes' models, with one request for each. A model calls a sink from the
 * middle of its own scheduling, so the sinks here only take note, and the run's task does the rest:
 * it submits, retries, cancels and answers. */
#include "workflow/run.h"

#include <inttypes.h>
#include <stdlib.h>

#include "workflow/internal.h"
#include "workflow/merge.h"

/* More than this is joined on a thread. Those are few: checking JSON takes much memory. */
enum { MAX_LOOP_MERGE_BYTES = 16 << 10, MAX_MERGE_THREADS = 4 };

typedef struct {
    td_request request;
    td_run *run;
    td_buf output;
    bool has_replied; /* in this attempt */
    bool is_hopeless; /* its output could not be held */
    unsigned attempts;
    uint64_t sent_us;
    td_error *failure; /* until the task has seen it */
} step;

struct td_run {
    td_link link;
    td_workflow *workflow;
    const td_run_client *client; /* NULL once it has ended */
    void *data;
    td_task task;
    td_arena arena;
    td_request first;
    uint64_t started_us;
    size_t held_bytes;
    bool begun;
    td_node_set running, ended, done; /* those that have ended wait for the task */
    uint8_t ends[TD_MAX_NODES];       /* in the order in which they were done */
    size_t end_count;
    td_str content_type;
    td_link merge_link;

    /* While `on_thread`, this and the ends' outputs are the thread's. */
    bool on_thread;
    td_buf merged;
    size_t merged_count; /* short of `end_count` if the next one's step has a failure */
    step steps[];
};

static const td_graph *graph_of(const td_run *run) {
    return &run->workflow->bundle.spec.graph;
}

static uint64_t timeout_us(const td_run *run, unsigned node) {
    return run->workflow->bundle.spec.nodes[node].values[TD_NODE_TIMEOUT_MS] * TD_MS;
}

static void post(td_run *run) {
    td_task_post(run->workflow->registry->host->loop, &run->task);
}

static void drop_output(step *s) {
    s->run->client->release(s->run->data, s->output.len);
    s->run->held_bytes -= s->output.len;
    td_buf_fini(&s->output);
}

static void run_free(td_run *run) {
    td_workflow *w = run->workflow;
    for (step *s = run->steps; s < run->steps + graph_of(run)->count; s++) {
        td_buf_fini(&s->output);
        free(s->failure);
    }
    td_buf_fini(&run->merged);
    td_arena_fini(&run->arena);
    td_list_remove(&run->link);
    td_list_remove(&run->merge_link);
    free(run);
    if (--w->run_count == 0 && w->phase == TD_WORKFLOW_DRAINING) td_workflow_changed(w);
}

/* From here on nothing of the client's is borrowed or held. */
static const td_run_client *part_from_client(td_run *run) {
    const td_run_client *client = run->client;
    while (run->running) td_request_cancel(&run->steps[td_node_pop(&run->running)].request);
    td_task_cancel(&run->task);
    client->release(run->data, run->held_bytes);
    run->client = NULL;
    return client;
}

static void count(td_run *run, td_code code) {
    td_workflow_meters_request(&run->workflow->meters, code, td_now_us() - run->started_us);
}

static void fail(td_run *run, const td_error *err, bool at_node) {
    count(run, err->code);
    part_from_client(run)->fail(run->data, err, at_node);
    if (!run->on_thread) run_free(run);
}

static void answer(td_run *run, td_str content_type, const td_buf *body) {
    count(run, TD_OK);
    part_from_client(run)->answer(run->data, content_type, td_buf_str(body));
    run_free(run);
}

void td_run_cancel(td_run *run) {
    td_series_record(run->workflow->meters.outcomes[TD_REQUEST_CANCELLED], 1);
    part_from_client(run);
    if (!run->on_thread) run_free(run);
}

/* Returns false: the run is gone. */
static bool fail_at(td_run *run, unsigned node, td_error *err) {
    unsigned attempts = run->steps[node].attempts;
    if (err->code == TD_NO_MODEL) err->code = TD_UNAVAILABLE; /* the workflow itself was found */
    if (attempts > 1) td_error_prefix(err, "after %u attempts: ", attempts);
    td_error_prefix(err, "Error executing %s: ", graph_of(run)->names[node]);
    err->detail = NULL; /* tracebacks are for the operator */
    td_series_record(run->workflow->meters.failures[node], 1);
    fail(run, err, true);
    return false;
}

static void note_end(step *s) {
    td_run *run = s->run;
    td_node_set bit = td_node_bit((unsigned)(s - run->steps));
    run->running &= ~bit;
    run->ended |= bit;
    post(run);
}

static void keep_failure(step *s, const td_error *err) {
    s->failure = td_malloc(sizeof *s->failure);
    td_fail(s->failure, err->code, "%s", err->message);
    s->failure->status = err->status;
}

static void on_failure(td_request *request, const td_error *err) {
    step *s = TD_CONTAINER(request, step, request);
    keep_failure(s, err);
    note_end(s);
}

static td_str content_type_in(td_str headers) {
    for (td_pair header; td_wire_take_pair(&headers, &header);)
        if (td_str_is_i(header.name, "Content-Type")) return header.value;
    return TD_STR("");
}

/* A stream's chunks make one output. */
static void on_reply(td_request *request, const td_reply *reply) {
    step *s = TD_CONTAINER(request, step, request);
    td_run *run = s->run;
    uint64_t limit = td_number(&run->workflow->settings, TD_S_MAX_RESPONSE_SIZE);
    td_error err;
    bool fits = s->output.len + reply->body.len <= limit ||
                td_fail(&err, TD_INTERNAL, "Its output is over max_response_size, %" PRIu64, limit);
    if (!fits || !run->client->hold(run->data, reply->body.len, &err)) {
        td_request_cancel(request);
        on_failure(request, &err);
        s->is_hopeless = true;
        return;
    }
    if (!s->has_replied && graph_of(run)->ends == td_node_bit((unsigned)(s - run->steps)))
        run->content_type = td_arena_copy(&run->arena, content_type_in(reply->headers));
    s->has_replied = true;
    run->held_bytes += reply->body.len;
    td_buf_add_str(&s->output, reply->body);
    if (reply->last) note_end(s);
}

static const td_sink sink = {on_reply, on_failure};

/* With no content type, so that a handler gets bytes. */
static void take_parents_outputs(td_run *run, td_node_set parents, td_request *request) {
    bool alone = td_node_is_alone(parents);
    td_input *inputs =
        td_arena_alloc(&run->arena, (size_t)__builtin_popcountll(parents) * sizeof *inputs);
    request->inputs = inputs;
    for (request->input_count = 0; parents; request->input_count++) {
        unsigned parent = td_node_pop(&parents);
        inputs[request->input_count] =
            (td_input){alone ? TD_STR("body") : td_str_of(graph_of(run)->names[parent]), TD_STR(""),
                       td_buf_str(&run->steps[parent].output)};
    }
}

/* These return false if the run is gone. */
static bool attempt(td_run *run, unsigned node) {
    step *s = &run->steps[node];
    td_node_set parents = graph_of(run)->parents[node];
    s->request = run->first;
    s->request.sink = &sink;
    s->request.timeout_us = timeout_us(run, node);
    if (parents) take_parents_outputs(run, parents, &s->request);
    s->has_replied = false;
    s->attempts++;
    s->sent_us = td_now_us();
    td_error err;
    td_model *m = td_workflow_model(run->workflow, node, &err);
    if (!m || !td_request_submit(&s->request, m, &err)) return fail_at(run, node, &err);
    run->running |= td_node_bit(node);
    return true;
}

/* The same input would be refused again. */
static bool may_pass(const td_error *err) {
    return err->code != TD_INVALID && (err->code != TD_REFUSED || err->status >= 500);
}

static bool retry_or_fail(td_run *run, unsigned node) {
    step *s = &run->steps[node];
    td_error err = *s->failure;
    free(s->failure);
    s->failure = NULL;
    unsigned retries = run->workflow->bundle.spec.nodes[node].values[TD_NODE_RETRIES];
    if (s->attempts <= retries && !s->is_hopeless && may_pass(&err)) {
        drop_output(s);
        td_series_record(run->workflow->meters.retries[node], 1);
        return attempt(run, node);
    }
    if (err.code == TD_EXPIRED && td_now_us() - s->sent_us >= timeout_us(run, node))
        td_fail(&err, TD_EXPIRED,
                "It had not answered after %" PRIu64
                " ms. If it needs longer, raise timeout-ms in the workflow's spec",
                timeout_us(run, node) / TD_MS);
    return fail_at(run, node, &err);
}

static bool pass_on(td_run *run, unsigned node) {
    const td_graph *g = graph_of(run);
    run->done |= td_node_bit(node);
    if (!g->children[node]) run->ends[run->end_count++] = (uint8_t)node;
    for (td_node_set spent = td_graph_spent(g, run->done, node); spent;)
        drop_output(&run->steps[td_node_pop(&spent)]);
    for (td_node_set next = td_graph_unblocked(g, run->done, node); next;)
        if (!attempt(run, td_node_pop(&next))) return false;
    return true;
}

static bool begin(td_run *run) {
    unsigned start = graph_of(run)->start;
    td_error err;
    run->begun = true;
    const td_model *m = td_workflow_model(run->workflow, start, &err);
    if (!m) return fail_at(run, start, &err);
    if (run->client->read(run->data, m, &run->first, &err)) return attempt(run, start);
    fail(run, &err, false);
    return false;
}

static void merge(void *data) {
    td_run *run = data;
    td_pair outputs[TD_MAX_NODES];
    for (size_t i = 0; i < run->end_count; i++)
        outputs[i] = (td_pair){td_str_of(graph_of(run)->names[run->ends[i]]),
                               td_buf_str(&run->steps[run->ends[i]].output)};
    td_error err;
    run->merged_count = td_merge_outputs(outputs, run->end_count, &run->merged, &err);
    if (run->merged_count < run->end_count)
        keep_failure(&run->steps[run->ends[run->merged_count]], &err);
}

static void answer_merged(td_run *run) {
    if (run->merged_count == run->end_count) {
        answer(run, TD_STR("application/json"), &run->merged);
        return;
    }
    unsigned node = run->ends[run->merged_count];
    fail_at(run, node, run->steps[node].failure);
}

static void on_merged(void *data);

static void start_merges(td_workflows *all) {
    for (td_link *link; all->merging < MAX_MERGE_THREADS && (link = td_list_pop(&all->to_merge));) {
        td_run *run = TD_CONTAINER(link, td_run, merge_link);
        run->on_thread = true;
        all->merging++;
        td_registry_offload(all->registry, merge, on_merged, run);
    }
}

static void on_merged(void *data) {
    td_run *run = data;
    td_workflows *all = run->workflow->all;
    run->on_thread = false;
    (run->client ? answer_merged : run_free)(run);
    all->merging--;
    start_merges(all);
}

static void conclude(td_run *run) {
    td_node_set ends = graph_of(run)->ends;
    if (td_node_is_alone(ends)) {
        answer(run, run->content_type, &run->steps[td_node_pop(&ends)].output);
    } else if (run->held_bytes > MAX_LOOP_MERGE_BYTES) {
        td_list_append(&run->workflow->all->to_merge, &run->merge_link);
        start_merges(run->workflow->all);
    } else {
        merge(run);
        answer_merged(run);
    }
}

static void advance(void *data) {
    td_run *run = data;
    if (!run->begun && !begin(run)) return;
    while (run->ended) {
        unsigned node = td_node_pop(&run->ended);
        if (!(run->steps[node].failure ? retry_or_fail(run, node) : pass_on(run, node))) return;
    }
    if (run->running) return;
    td_task_cancel(&run->task);
    conclude(run);
}

td_run *td_run_start(td_workflow *w, const td_run_client *client, void *data, td_error *err) {
    bool waits = w->phase == TD_WORKFLOW_LOADING;
    if (waits && w->run_count >= td_number(&w->settings, TD_S_QUEUE_SIZE)) {
        td_fail(err, TD_QUEUE_FULL,
                "Workflow \"%s\" is loading, with %u requests waiting. Try again, or raise "
                "job_queue_size",
                w->name, w->run_count);
        td_workflow_meters_request(&w->meters, err->code, 0);
        return NULL;
    }
    const td_graph *g = &w->bundle.spec.graph;
    td_run *run = td_calloc(1, sizeof *run + g->count * sizeof(step));
    run->workflow = w;
    run->client = client;
    run->data = data;
    run->task = (td_task){.run = advance, .data = run};
    run->started_us = td_now_us();
    for (unsigned node = 0; node < g->count; node++) run->steps[node].run = run;
    td_list_append(&w->runs, &run->link);
    w->run_count++;
    if (!waits) post(run);
    return run;
}

void td_runs_resume(td_workflow *w) {
    TD_EACH(td_run, run, &w->runs, link) post(run);
}

void td_runs_abort(td_workflow *w, const char *why) {
    TD_EACH(td_run, run, &w->runs, link) {
        if (run->on_thread) continue; /* it needs no node any more */
        td_buf names = {0};
        td_graph_add_names(graph_of(run), run->running | run->ended, &names);
        td_error err;
        td_fail(&err, TD_UNAVAILABLE, "Workflow \"%s\" gave up this request%s%s. %s", w->name,
                names.len ? " at " : "", td_buf_cstr(&names), why);
        td_buf_fini(&names);
        fail(run, &err, false);
    }
}
