/* bare-echo PORT
 *
 * The least that an HTTP echo with one process hop can do: a limit for the benchmark, and no server.
 * It trusts its client, and reads nothing of a request but its length. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/buf.h"

enum { MAX_FDS = 1024, READ_BYTES = 64 * 1024, HOP_BYTES = 4 << 20 };

typedef struct {
    td_buf in, out;
    size_t sent;
    /* Tells a client from an earlier one that had its descriptor. */
    uint32_t generation;
} peer;

typedef struct {
    uint32_t fd, generation, body_bytes;
} hop_head;

static peer peers[MAX_FDS];

static void must(bool ok, const char *what) {
    if (ok) return;
    perror(what);
    exit(1);
}

static _Noreturn void echo(int fd) {
    static char bytes[1 << 18];
    for (ssize_t count; (count = read(fd, bytes, sizeof bytes)) > 0;)
        must(write(fd, bytes, (size_t)count) == count, "write");
    exit(0);
}

static void watch(int epoll, int fd) {
    must(fd >= 0 && fd < MAX_FDS, "descriptor");
    fcntl(fd, F_SETFL, O_NONBLOCK);
    struct epoll_event interest = {EPOLLIN | EPOLLOUT | EPOLLET, {.fd = fd}};
    must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &interest) == 0, "epoll_ctl");
}

/* Returns false once the peer has left. */
static bool fill(int fd) {
    td_buf *in = &peers[fd].in;
    for (;;) {
        char *at = td_buf_reserve(in, READ_BYTES);
        size_t room = in->cap - in->len;
        ssize_t count = read(fd, at, room);
        if (count <= 0) return count < 0 && errno == EAGAIN;
        in->len += (size_t)count;
        if ((size_t)count < room) return true;
    }
}

static void flush(int fd) {
    peer *p = &peers[fd];
    if (!p->out.len) return;
    ssize_t count = write(fd, p->out.ptr + p->sent, p->out.len - p->sent);
    if (count > 0) p->sent += (size_t)count;
    if (p->sent < p->out.len - p->sent) return;
    td_buf_consume(&p->out, p->sent);
    p->sent = 0;
}

static void take_request(int fd, td_buf *to_child) {
    static const char field[] = "Content-Length:";
    td_buf *in = &peers[fd].in;
    const char *end = memmem(in->ptr, in->len, "\r\n\r\n", 4);
    const char *length = end ? memmem(in->ptr, (size_t)(end - in->ptr), field, strlen(field)) : end;
    if (!length) return;
    size_t bytes = strtoul(length + strlen(field), NULL, 10);
    if (end + 4 + bytes > in->ptr + in->len) return;
    hop_head head = {(uint32_t)fd, peers[fd].generation, (uint32_t)bytes};
    td_buf_add(to_child, &head, sizeof head);
    td_buf_add(to_child, end + 4, bytes);
    in->len = 0;
}

static void take_answers(td_buf *in) {
    size_t at = 0;
    for (hop_head head; in->len - at >= sizeof head; at += sizeof head + head.body_bytes) {
        memcpy(&head, in->ptr + at, sizeof head);
        if (in->len - at < sizeof head + head.body_bytes) break;
        peer *client = &peers[head.fd];
        if (client->generation != head.generation) continue;
        td_buf_printf(&client->out, "HTTP/1.1 200 OK\r\nContent-Length: %u\r\n\r\n",
                      head.body_bytes);
        td_buf_add(&client->out, in->ptr + at + sizeof head, head.body_bytes);
        flush((int)head.fd);
    }
    td_buf_consume(in, at);
}

static void serve_client(int fd, td_buf *to_child) {
    peer *client = &peers[fd];
    if (fill(fd)) {
        take_request(fd, to_child);
        flush(fd);
        return;
    }
    close(fd);
    client->in.len = client->out.len = client->sent = 0;
    client->generation++;
}

static int listen_on(int64_t port) {
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    must(fd >= 0, "socket");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    must(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 128) == 0,
         "listen");
    return fd;
}

int main(int argc, char **argv) {
    int64_t port = 0;
    int hop[2];
    must(argc == 2 && td_str_to_int(td_str_of(argv[1]), &port), "usage: bare-echo PORT");
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, hop) == 0, "socketpair");
    for (int i = 0; i < 2; i++)
        setsockopt(hop[i], SOL_SOCKET, SO_SNDBUF, &(int){HOP_BYTES}, sizeof(int));
    bool is_child = fork() == 0;
    close(hop[!is_child]);
    if (is_child) echo(hop[1]);

    signal(SIGPIPE, SIG_IGN);
    int child = hop[0], listener = listen_on(port), epoll = epoll_create1(0);
    watch(epoll, child);
    watch(epoll, listener);
    for (struct epoll_event events[64];;) {
        int count = epoll_wait(epoll, events, TD_COUNT(events), -1);
        for (int i = 0; i < count; i++) {
            int fd = events[i].data.fd;
            if (fd == listener) {
                for (int client; (client = accept(listener, NULL, NULL)) >= 0;)
                    watch(epoll, client);
            } else if (fd == child) {
                must(fill(child), "the child has left");
                take_answers(&peers[child].in);
            } else {
                serve_client(fd, &peers[child].out);
            }
        }
        flush(child);
    }
}
