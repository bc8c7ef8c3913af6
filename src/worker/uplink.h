/* The worker's end of the socket. It blocks. Zeros and a descriptor make an uplink. */
#pragma once

#include "wire/wire.h"

typedef struct {
    int fd;
    td_buf in;
    size_t taken;   /* how much of `in` has been handed out */
    td_buf out;     /* frames to send */
    td_buf metrics; /* METRIC frames, which can arise while one in `out` is half written */
} td_uplink;

void td_uplink_fini(td_uplink *uplink);
/* False at the socket's end. The payload lasts until the next call, and has TD_JSON_PADDING
 * readable bytes after it. */
bool td_uplink_receive(td_uplink *uplink, td_frame *frame);
/* Sends the metrics and then `out`, in one write. If the server has gone, the next receive says so.
 */
void td_uplink_flush(td_uplink *uplink);
/* Sends only `out`: nothing may come before the answer to LOAD. */
void td_uplink_flush_frames(td_uplink *uplink);
