#include "io/channel.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

/* A buffer that one large frame made grow past KEEP_BYTES is given back once it is empty. Others
 * go within KEEP_US of their use, or each idle worker would hold the most that it ever needed. */
enum { READ_BYTES = 64 * 1024, KEEP_BYTES = 8 << 20, MAX_DRAIN_READS = 256 };
#define KEEP_US TD_SECOND

static void release(void *data) {
    td_channel *c = data;
    c->is_releasing = false;
    if (!c->in.len) td_buf_fini(&c->in);
    if (!c->out.len) td_buf_fini(&c->out);
}

static void shrink(td_channel *c, td_buf *b) {
    if (b->len == 0 && b->cap > KEEP_BYTES) td_buf_fini(b);
    if (!c->is_releasing) td_timer_set(c->release, td_now_us() + KEEP_US);
    c->is_releasing = true;
}

static void flush(void *data) {
    td_channel *c = data;
    ssize_t n = send(c->fd, c->out.ptr + c->written, c->out.len - c->written, MSG_NOSIGNAL);
    if (n >= 0) c->written += (size_t)n;
    /* The peer is gone. Reading reports that, after the frames that it did send. */
    if (n < 0 && errno != EAGAIN && errno != EINTR) c->written = c->out.len;
    if (c->written >= c->out.len - c->written) { /* moves fewer bytes than were sent */
        td_buf_consume(&c->out, c->written);
        c->written = 0;
        shrink(c, &c->out);
    }
    td_watch_writable(c->watch, c->out.len > 0);
}

static void end(td_channel *c, size_t oversize_bytes) {
    td_channel_close(c);
    c->on_end(c->data, oversize_bytes);
}

static void deliver(td_channel *c) {
    td_str rest = td_buf_str(&c->in);
    td_frame frame;
    c->delivering = true;
    while (c->watch && td_frame_bytes(rest) <= c->max_frame_bytes && td_frame_take(&rest, &frame))
        c->on_frame(c->data, &frame);
    c->delivering = false;

    if (!c->watch) {
        td_buf_fini(&c->in);
    } else if (td_frame_bytes(rest) > c->max_frame_bytes) {
        end(c, td_frame_bytes(rest));
    } else {
        td_buf_consume(&c->in, c->in.len - rest.len);
        shrink(c, &c->in);
    }
}

/* One read; false if there was nothing. */
static bool receive(td_channel *c) {
    char *at = td_buf_reserve(&c->in, READ_BYTES);
    ssize_t n = recv(c->fd, at, c->in.cap - c->in.len, 0);
    if (n > 0) {
        c->in.len += (size_t)n;
        deliver(c);
    } else if (td_read_has_ended(n)) {
        end(c, 0);
    }
    return n > 0;
}

static void on_ready(void *data, bool readable, bool writable) {
    td_channel *c = data;
    if (writable) flush(c);
    if (readable) receive(c);
}

void td_channel_open(td_channel *c, td_loop *loop, int fd) {
    c->loop = loop;
    c->fd = fd;
    c->written = 0;
    c->flush = (td_task){.run = flush, .data = c};
    c->release = td_timer_new(loop, release, c);
    c->is_releasing = false;
    c->watch = td_watch_new(loop, fd, on_ready, c);
}

void td_channel_flush_soon(td_channel *c) {
    td_task_post(c->loop, &c->flush);
}

void td_channel_flush(td_channel *c) {
    flush(c);
}

void td_channel_pause(td_channel *c, bool paused) {
    if (c->watch) td_watch_readable(c->watch, !paused);
}

void td_channel_drain(td_channel *c) {
    /* Bounded, because a process that the peer forked may hold the socket and go on writing. */
    for (int i = 0; i < MAX_DRAIN_READS && c->watch && receive(c); i++) continue;
}

void td_channel_close(td_channel *c) {
    if (!c->watch) return;
    td_task_cancel(&c->flush);
    td_timer_free(c->release);
    td_watch_free(c->watch);
    c->watch = NULL;
    close(c->fd);
    td_buf_fini(&c->out);
    if (!c->delivering) td_buf_fini(&c->in); /* else the frame in hand points into it */
}
