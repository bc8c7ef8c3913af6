/* grpc-load PORT METHOD REQUEST_FILE ANSWER_FILE CALLS SECONDS
 *
 * Keeps that many unary calls going to loopback, and prints its counts as wrk.lua does. h2load
 * would do, but it reads neither a call's status nor its answer. The files hold framed messages. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"

enum { CALLS_PER_CONNECTION = 8, MAX_CONNECTIONS = 64, MAX_FILE_BYTES = 64 << 20 };

typedef struct {
    const char *method;
    td_buf request, answer;
    td_buf times_us; /* of uint64_t */
    uint64_t right;
} load;

typedef struct {
    uint64_t began_us;
    size_t sent, received;
    bool differs, status_ok;
} call;

typedef struct {
    load *load;
    nghttp2_session *session;
    call calls[CALLS_PER_CONNECTION];
} connection;

static void must(bool ok, const char *what) {
    if (ok) return;
    printf("%s\n", what);
    exit(1);
}

static ssize_t give_request(nghttp2_session *session, int32_t stream_id, uint8_t *to, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *data) {
    (void)session, (void)stream_id;
    const td_buf *request = &((connection *)data)->load->request;
    call *c = source->ptr;
    size_t bytes = TD_MIN(room, request->len - c->sent);
    memcpy(to, request->ptr + c->sent, bytes);
    c->sent += bytes;
    if (c->sent == request->len) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)bytes;
}

static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                        NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE};
}

static void begin(const connection *on, call *c) {
    nghttp2_nv head[] = {
        header(":method", "POST"),         header(":scheme", "http"),
        header(":path", on->load->method), header(":authority", "localhost"),
        header("te", "trailers"),          header("content-type", "application/grpc"),
    };
    *c = (call){.began_us = td_now_us()};
    nghttp2_data_provider body = {.source.ptr = c, .read_callback = give_request};
    must(nghttp2_submit_request(on->session, NULL, head, TD_COUNT(head), &body, c) > 0,
         "the server takes no more calls");
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_bytes, const uint8_t *value, size_t value_bytes, uint8_t flags,
                     void *data) {
    (void)flags, (void)data;
    call *c = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (td_str_is((td_str){(const char *)name, name_bytes}, "grpc-status"))
        c->status_ok = td_str_is((td_str){(const char *)value, value_bytes}, "0");
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *piece,
                   size_t bytes, void *data) {
    (void)flags;
    const td_buf *answer = &((connection *)data)->load->answer;
    call *c = nghttp2_session_get_stream_user_data(session, stream_id);
    c->differs |=
        c->received + bytes > answer->len || memcmp(piece, answer->ptr + c->received, bytes) != 0;
    c->received += bytes;
    return 0;
}

static int on_close(nghttp2_session *session, int32_t stream_id, uint32_t error, void *data) {
    load *l = ((connection *)data)->load;
    call *c = nghttp2_session_get_stream_user_data(session, stream_id);
    uint64_t took_us = td_now_us() - c->began_us;
    td_buf_add(&l->times_us, &took_us, sizeof took_us);
    l->right += !error && c->status_ok && !c->differs && c->received == l->answer.len;
    begin(data, c);
    return 0;
}

static int open_connection(connection *on, int64_t port, int64_t calls) {
    struct sockaddr_in to = {.sin_family = AF_INET,
                             .sin_port = htons((uint16_t)port),
                             .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0), yes = 1;
    must(fd >= 0 && connect(fd, (struct sockaddr *)&to, sizeof to) == 0, "cannot connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    nghttp2_session_callbacks *callbacks = NULL;
    must(nghttp2_session_callbacks_new(&callbacks) == 0, "out of memory");
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    must(nghttp2_session_client_new(&on->session, callbacks, on) == 0, "out of memory");
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(on->session, NGHTTP2_FLAG_NONE, NULL, 0);
    for (int64_t i = 0; i < calls; i++) begin(on, &on->calls[i]);
    return fd;
}

static void take_turn(const connection *on, const struct pollfd *polled, td_buf *out) {
    static uint8_t in[64 * 1024];
    if (polled->revents) {
        ssize_t count = read(polled->fd, in, sizeof in);
        must(count > 0 && nghttp2_session_mem_recv(on->session, in, (size_t)count) >= 0,
             "the connection broke");
    }
    const uint8_t *frame = NULL;
    out->len = 0;
    for (ssize_t bytes; (bytes = nghttp2_session_mem_send(on->session, &frame)) > 0;)
        td_buf_add(out, frame, (size_t)bytes);
    must(!out->len || send(polled->fd, out->ptr, out->len, MSG_NOSIGNAL) == (ssize_t)out->len,
         "the connection broke");
}

static int compare_times(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static void report(const load *l, uint64_t took_us) {
    long cpu_us = clock();
    uint64_t *times = (void *)l->times_us.ptr;
    size_t count = l->times_us.len / sizeof *times;
    must(count > 0, "no answer came");
    qsort(times, count, sizeof *times, compare_times);
    printf("{\"answers\": %zu, \"right\": %" PRIu64 ", \"socket_errors\": 0, \"us\": %" PRIu64
           ", \"p50_us\": %" PRIu64 ", \"p99_us\": %" PRIu64 ", \"cpu_us\": %ld}\n",
           count, l->right, took_us, times[count / 2], times[count * 99 / 100], cpu_us);
}

int main(int argc, char **argv) {
    static load l;
    static connection connections[MAX_CONNECTIONS];
    static td_buf out;
    struct pollfd polled[MAX_CONNECTIONS];
    int64_t port = 0, calls = 0, seconds = 0;
    td_error err;
    must(argc == 7 && td_str_to_int(td_str_of(argv[1]), &port) &&
             td_str_to_int(td_str_of(argv[5]), &calls) &&
             td_str_to_int(td_str_of(argv[6]), &seconds) &&
             calls <= MAX_CONNECTIONS * CALLS_PER_CONNECTION,
         "usage: grpc-load PORT METHOD REQUEST_FILE ANSWER_FILE CALLS SECONDS");
    must(td_read_file(argv[3], MAX_FILE_BYTES, &l.request, &err) &&
             td_read_file(argv[4], MAX_FILE_BYTES, &l.answer, &err),
         err.message);
    l.method = argv[2];
    nfds_t count = 0;
    for (; calls > 0; calls -= CALLS_PER_CONNECTION, count++) {
        connections[count].load = &l;
        int fd = open_connection(&connections[count], port, TD_MIN(calls, CALLS_PER_CONNECTION));
        polled[count] = (struct pollfd){.fd = fd, .events = POLLIN};
    }
    uint64_t began_us = td_now_us(), until_us = began_us + (uint64_t)seconds * TD_SECOND;
    while (td_now_us() < until_us) {
        for (nfds_t i = 0; i < count; i++) take_turn(&connections[i], &polled[i], &out);
        poll(polled, count, 100);
    }
    report(&l, td_now_us() - began_us);
    return 0;
}
