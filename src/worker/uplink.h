/* The worker's end of the socket. It blocks. Set the first two; the rest starts as zeros. */
#pragma once

#include "base/arena.h"
#include "wire/gate.h"
#include "wire/wire.h"

typedef struct {
    int fd;
    td_gate *gate;
    td_buf in;
    size_t taken;   /* how much of `in` has been handed out */
    td_buf out;     /* frames to send */
    td_buf metrics; /* METRIC frames, which can arise while one in `out` is half written */
    bool ended;     /* the server has closed its end */
} td_uplink;

void td_uplink_fini(td_uplink *uplink);
/* False at the socket's end. The payload lasts until the next call, and has TD_JSON_PADDING
 * readable bytes after it. */
bool td_uplink_receive(td_uplink *uplink, td_frame *frame);
/* The same, but false too if no whole frame has come. */
bool td_uplink_poll(td_uplink *uplink, td_frame *frame);
/* Whether the batch may run. If not, the server is told that it is skipped. */
bool td_uplink_enter(td_uplink *uplink, uint64_t batch_id);
/* Takes a batch's next request, and returns its inputs; NULL if they are not all there. */
const td_input *td_uplink_take_request(const td_uplink *uplink, td_str *payload,
                                       td_wire_request *request, td_arena *arena);
/* Sends the metrics and then `out`, in one write. If the server has gone, the next receive says so.
 */
void td_uplink_flush(td_uplink *uplink);
/* Sends only `out`: nothing may come before the answer to LOAD. */
void td_uplink_flush_frames(td_uplink *uplink);
