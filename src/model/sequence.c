/* Sequences as requests and handlers name them: in headers. */
#include <inttypes.h>

#include "base/protocol.h"
#include "model/internal.h"

enum { MAX_ID_BYTES = 256 };

static td_str header(td_str block, const td_model *m, td_setting name) {
    td_str value = {0};
    for (td_pair pair; td_wire_take_pair(&block, &pair);)
        if (td_str_is_i(pair.name, td_text(&m->settings, name))) value = td_str_trim(pair.value);
    return value;
}

bool td_sequence_fail_lost(const td_model *m, td_error *err) {
    return td_fail(err, TD_UNAVAILABLE,
                   "The worker of model \"%s\" that held this sequence has ended, and its state "
                   "with it. Start a new sequence",
                   m->package.name);
}

static bool explain(td_sequence_verdict verdict, const td_model *m, td_error *err) {
    const td_sequence_limits *limits = &m->sched.sequences.limits;
    switch (verdict) {
    case TD_SEQUENCE_OK:
        return true;
    case TD_SEQUENCE_TOO_MANY:
        return td_fail(err, TD_QUEUE_FULL,
                       "Model \"%s\" has %" PRIu32
                       " open sequences already. Try again, or raise maxNumSequence",
                       m->package.name, limits->most_open);
    case TD_SEQUENCE_BACKLOG:
        return td_fail(err, TD_QUEUE_FULL,
                       "This sequence of model \"%s\" has %" PRIu32
                       " unanswered requests already. Wait, or raise maxSequenceJobQueueSize",
                       m->package.name, limits->most_jobs);
    case TD_SEQUENCE_CLOSED:
        return td_fail(err, TD_UNAVAILABLE,
                       "This sequence of model \"%s\" is closed, by its handler, its client or "
                       "sequenceTimeoutMSec. Start a new sequence",
                       m->package.name);
    default:
        return td_sequence_fail_lost(m, err);
    }
}

bool td_sequence_join(td_request *request, td_model *m, uint64_t now_us, td_error *err) {
    char made[sizeof TD_SEQUENCE_ID_PREFIX + TD_UUID_CHARS] = TD_SEQUENCE_ID_PREFIX;
    td_str id = header(request->headers, m, TD_S_SEQUENCE_ID_HEADER);
    if (id.len > MAX_ID_BYTES)
        return td_fail(err, TD_INVALID, "The sequence id has %zu bytes; the limit is %d", id.len,
                       MAX_ID_BYTES);
    request->opens_sequence = id.len == 0;
    if (request->opens_sequence) {
        td_random_uuid(made + strlen(made));
        id = td_str_of(made);
    }
    bool starts = td_str_is_i(header(request->headers, m, TD_S_SEQUENCE_START_HEADER), "true");
    td_sequences *open = &m->sched.sequences;
    if (!explain(td_sequences_admit(open, id, starts, now_us, &request->job.sequence), m, err))
        return false;
    /* In the Open Inference Protocol the client ends a sequence; in TorchServe, only a handler. */
    if (request->kind == TD_KIND_OIP &&
        td_str_is_i(header(request->headers, m, TD_S_SEQUENCE_END_HEADER), "true"))
        td_sequences_close(open, id);
    return true;
}

void td_sequence_add_opening_headers(td_buf *block, const td_request *request) {
    const td_settings *s = &request->model->settings;
    td_wire_put_pair(block, td_str_of(td_text(s, TD_S_SEQUENCE_ID_HEADER)),
                     td_sequence_id(request->job.sequence));
    td_wire_put_pair(block, td_str_of(td_text(s, TD_S_SEQUENCE_START_HEADER)), TD_STR("true"));
}

void td_sequence_read_ends(td_model *m, td_str response_headers) {
    for (td_str ids = header(response_headers, m, TD_S_SEQUENCE_END_HEADER); ids.len;)
        td_sequences_close(&m->sched.sequences, td_str_trim(td_str_cut(&ids, ';')));
}
