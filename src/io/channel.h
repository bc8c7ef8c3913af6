/* Frames over a stream socket, without blocking. Loop thread only. */
#pragma once

#include "io/loop.h"
#include "wire/wire.h"

typedef struct {
    /* Set by the owner before `open`. Either callback may close the channel, but not free it. */
    void (*on_frame)(void *data, const td_frame *frame);
    /* Called once, with the channel closed. `oversize_bytes` is 0 unless a frame was the cause. */
    void (*on_end)(void *data, size_t oversize_bytes);
    void *data;
    size_t max_frame_bytes;

    td_buf out; /* the owner adds frames here, then calls `td_channel_flush_soon` */

    td_loop *loop;
    td_watch *watch; /* NULL when closed */
    int fd;
    td_task flush;
    td_timer *release; /* of its buffers */
    td_buf in;
    size_t written;
    bool delivering, is_releasing;
} td_channel;

/* Takes `fd`. */
void td_channel_open(td_channel *c, td_loop *loop, int fd);
/* Frames added before the loop next waits go out in one write. */
void td_channel_flush_soon(td_channel *c);
/* Writes now what the socket takes. */
void td_channel_flush(td_channel *c);
/* Stops or resumes reading; the peer blocks once the socket is full. */
void td_channel_pause(td_channel *c, bool paused);
/* Delivers what a peer that has exited left unread. */
void td_channel_drain(td_channel *c);
/* Does nothing to a closed channel. */
void td_channel_close(td_channel *c);
