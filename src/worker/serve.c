#include "worker/serve.h"

#include <malloc.h>
#include <stdio.h>

#include "tensor/json_write.h"
#include "worker/joiner.h"
#include "worker/talks.h"

/* The size of a request's fixed fields: a count cannot exceed what it allows. */
enum { MIN_REQUEST_BYTES = 16 };

typedef struct {
    td_uplink uplink;
    td_worker_config config;
    td_runtime runtime;
    td_pipeline pipeline;
    td_warmup warmup;
    td_results results;
    td_joiner joiner;
    td_talks talks;
    td_json_reader reader;
    td_arena arena; /* one batch's */
} worker;

static void send_load_failed(td_uplink *uplink, const td_error *err) {
    td_buf line = {0};
    td_buf_add_utf8(&line, td_str_trim(td_str_of(err->message)));
    for (size_t i = 0; i < line.len; i++)
        if (line.ptr[i] == '\n' || line.ptr[i] == '\r') line.ptr[i] = ' ';
    size_t mark = td_frame_begin(&uplink->out, TD_FRAME_LOAD_FAILED, 0);
    td_writer w = td_writer_on(&uplink->out, SIZE_MAX);
    td_writer_text(&w, "{\"message\":");
    td_json_write_string(&w, td_buf_str(&line));
    if (err->code == TD_UNAVAILABLE) td_writer_text(&w, ",\"unsupported\":true");
    td_writer_text(&w, err->code == TD_OUT_OF_MEMORY ? ",\"out_of_memory\":true}" : "}");
    td_frame_end(&uplink->out, mark);
    td_uplink_flush_frames(uplink);
    td_buf_fini(&line);
}

static void send_ready(td_uplink *uplink, const td_runtime *runtime) {
    size_t mark = td_frame_begin(&uplink->out, TD_FRAME_READY, 0);
    td_writer w = td_writer_on(&uplink->out, SIZE_MAX);
    if (runtime->host.language.size)
        td_talks_describe(&w, runtime);
    else
        td_oip_write_metadata(&w, td_str_of(runtime->plugin->platform), &runtime->host.signature);
    td_frame_end(&uplink->out, mark);
    td_uplink_flush_frames(uplink);
    td_uplink_flush(uplink);
}

static bool prepare(worker *w, td_error *err) {
    if (w->runtime.host.language.size)
        return td_talks_init(&w->talks, &w->runtime, &w->uplink, &w->pipeline, &w->warmup, err);
    if (!td_pipeline_bind(&w->pipeline, &w->runtime.host, err)) return false;
    w->reader = (td_json_reader){.parser = td_json_parser_new(), .arena = &w->arena};
    return td_warmup_run(&w->warmup, &w->runtime, &w->pipeline, &w->reader, err);
}

static bool load(worker *w, const td_frame *frame, td_error *err) {
    if (frame->type != TD_FRAME_LOAD)
        return td_fail(err, TD_INTERNAL, "the first frame is of type %u, not LOAD", frame->type);
    if (!td_worker_config_init(&w->config, frame->payload, err)) return false;
    if (!td_pipeline_init(&w->pipeline, &w->config, err) ||
        !td_warmup_read(&w->warmup, &w->config, err))
        return false;
    const td_plugin *plugin = td_plugin_open(w->config.plugin, err);
    return plugin && td_runtime_init(&w->runtime, plugin, &w->config, &w->uplink.metrics, err);
}

/* False if the frame is malformed. */
static bool answer_batch(worker *w, const td_frame *frame) {
    td_str payload = frame->payload;
    uint32_t count;
    if (!td_wire_take_u32(&payload, &count) || count > payload.len / MIN_REQUEST_BYTES)
        return false;
    td_results_begin(&w->results, frame->batch_id);
    td_job *jobs = td_arena_alloc(&w->arena, count * sizeof *jobs);
    size_t decoded = 0;
    for (uint32_t index = 0; index < count; index++) {
        td_wire_request request;
        const td_input *parts = td_uplink_take_request(&w->uplink, &payload, &request, &w->arena);
        if (!parts) return false;
        td_error err;
        jobs[decoded] = (td_job){.index = index};
        if (td_pipeline_decode(&w->pipeline, &jobs[decoded], &request, parts, w->results.signature,
                               &w->reader, &err))
            decoded++;
        else
            td_results_refuse(&w->results, &jobs[decoded], &err);
    }
    td_joiner_run(&w->joiner, jobs, decoded, &w->arena);
    td_results_send(&w->results);
    td_arena_fini(&w->arena);
    return true;
}

static bool handle(worker *w, const td_frame *frame) {
    return frame->type == TD_FRAME_BATCH &&
           (!td_uplink_enter(&w->uplink, frame->batch_id) || answer_batch(w, frame));
}

/* Left alone, glibc gives each large tensor's pages back to the kernel, to fault them in again for
 * the next request. What loading left behind should go back, though. */
static void keep_freed_memory(void) {
    malloc_trim(0);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

static bool answer_batches(worker *w) {
    w->results = (td_results){.uplink = &w->uplink,
                              .config = &w->config,
                              .signature = &w->runtime.host.signature,
                              .pipeline = &w->pipeline};
    td_joiner_init(&w->joiner, &w->runtime, &w->results);
    send_ready(&w->uplink, &w->runtime);
    keep_freed_memory();

    bool ok = true;
    for (td_frame frame; ok && td_uplink_receive(&w->uplink, &frame);) ok = handle(w, &frame);
    td_results_fini(&w->results);
    return ok;
}

static bool serve(worker *w) {
    bool talks = w->runtime.host.language.size;
    if (talks) send_ready(&w->uplink, &w->runtime);
    bool ok = talks ? td_talks_serve(&w->talks) : answer_batches(w);
    if (!ok) fputs("the server sent a malformed frame\n", stderr);
    return ok;
}

int td_worker_serve(int socket_fd, td_gate *gate) {
    worker w = {.uplink = {.fd = socket_fd, .gate = gate}};
    td_frame frame;
    td_error err;
    bool ok = true;
    if (td_uplink_receive(&w.uplink, &frame)) {
        bool loaded = load(&w, &frame, &err);
        ok = loaded && prepare(&w, &err);
        if (ok)
            ok = serve(&w);
        else
            send_load_failed(&w.uplink, &err);
        td_talks_fini(&w.talks);
        if (loaded) td_runtime_fini(&w.runtime);
    }
    td_json_parser_free(w.reader.parser);
    td_arena_fini(&w.arena);
    td_pipeline_fini(&w.pipeline);
    td_worker_config_fini(&w.config);
    td_uplink_fini(&w.uplink);
    return ok ? 0 : 1;
}
