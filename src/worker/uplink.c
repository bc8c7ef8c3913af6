#include "worker/uplink.h"

#include <errno.h>
#include <sys/socket.h>

#include "tensor/json.h"
#include "wire/shelf.h"

enum { MIN_READ_BYTES = 64 * 1024, MAX_IDLE_BYTES = 64 << 20 };

void td_uplink_fini(td_uplink *uplink) {
    td_buf_fini(&uplink->in);
    td_buf_fini(&uplink->out);
    td_buf_fini(&uplink->metrics);
}

/* One huge batch must not cost its memory for good. */
static void drop(td_buf *buf, size_t bytes) {
    td_buf_consume(buf, bytes);
    if (buf->len == 0 && buf->cap > MAX_IDLE_BYTES) td_buf_fini(buf);
}

static bool receive(td_uplink *uplink, td_frame *frame, int flags) {
    td_buf *in = &uplink->in;
    for (;;) {
        td_str rest = {td_buf_str(in).ptr + uplink->taken, in->len - uplink->taken};
        if (td_frame_take(&rest, frame)) {
            uplink->taken = in->len - rest.len;
            return true;
        }
        size_t missing = td_frame_bytes(rest) - rest.len;
        drop(in, uplink->taken);
        uplink->taken = 0;
        char *to = td_buf_reserve(in, TD_MAX(missing, (size_t)MIN_READ_BYTES) + TD_JSON_PADDING);
        ssize_t got = recv(uplink->fd, to, in->cap - in->len - TD_JSON_PADDING, flags);
        if (got < 0 && errno == EINTR) continue;
        uplink->ended = got == 0 || (got < 0 && errno != EAGAIN);
        if (got <= 0) return false;
        in->len += (size_t)got;
    }
}

bool td_uplink_receive(td_uplink *uplink, td_frame *frame) {
    return receive(uplink, frame, 0);
}

bool td_uplink_poll(td_uplink *uplink, td_frame *frame) {
    return receive(uplink, frame, MSG_DONTWAIT);
}

static void send_both(int fd, td_buf *first, td_buf *second) {
    for (size_t sent = 0; sent < first->len + second->len;) {
        size_t of_first = TD_MIN(sent, first->len), of_second = sent - of_first;
        struct iovec parts[2];
        struct msghdr message = {.msg_iov = parts};
        if (of_first < first->len)
            parts[message.msg_iovlen++] =
                (struct iovec){first->ptr + of_first, first->len - of_first};
        if (of_second < second->len)
            parts[message.msg_iovlen++] =
                (struct iovec){second->ptr + of_second, second->len - of_second};
        ssize_t more = sendmsg(fd, &message, MSG_NOSIGNAL);
        if (more < 0 && errno != EINTR) break;
        if (more > 0) sent += (size_t)more;
    }
    drop(first, first->len);
    drop(second, second->len);
}

bool td_uplink_enter(td_uplink *uplink, uint64_t batch_id) {
    if (td_gate_enter(uplink->gate, batch_id)) return true;
    td_frame_end(&uplink->out, td_frame_begin(&uplink->out, TD_FRAME_SKIPPED, batch_id));
    td_uplink_flush(uplink);
    return false;
}

const td_input *td_uplink_take_request(const td_uplink *uplink, td_str *payload,
                                       td_wire_request *request, td_arena *arena) {
    enum { MIN_INPUT_BYTES = 12 };
    if (!td_wire_take_request(payload, request) ||
        request->input_count > payload->len / MIN_INPUT_BYTES)
        return NULL;
    td_str shelf = {td_shelf_of(uplink->gate), TD_SHELF_BYTES};
    td_input *parts = td_arena_alloc(arena, request->input_count * sizeof *parts);
    for (uint32_t i = 0; i < request->input_count; i++)
        if (!td_wire_take_input(payload, shelf, &parts[i])) return NULL;
    return parts;
}

void td_uplink_flush(td_uplink *uplink) {
    send_both(uplink->fd, &uplink->metrics, &uplink->out);
}

void td_uplink_flush_frames(td_uplink *uplink) {
    send_both(uplink->fd, &(td_buf){0}, &uplink->out);
}
