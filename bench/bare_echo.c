/* bare-echo PORT
 *
 * The least that an HTTP echo with one process hop can do: a limit for the benchmark, and no
 * server. It trusts its client, and reads nothing of a request but its length. Requests are read
 * into shared memory, where the child copies each into an answer; the socket carries only
 * descriptors' numbers. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/str.h"

enum { MAX_FDS = 512, MAX_BYTES = 1 << 20 };

typedef struct {
    size_t received, body_at, answer_bytes, sent;
    bool is_away; /* with the child, so its descriptor must not be used again yet */
    char request[MAX_BYTES], answer[MAX_BYTES + 64];
} client;

static client *clients; /* by descriptor */

static void must(bool ok, const char *what) {
    if (ok) return;
    perror(what);
    exit(1);
}

static _Noreturn void echo(int hop) {
    int fds[MAX_FDS];
    for (ssize_t count; (count = read(hop, fds, sizeof fds)) > 0;) {
        for (size_t i = 0; i < (size_t)count / sizeof *fds; i++) {
            client *c = &clients[fds[i]];
            size_t bytes = c->received - c->body_at;
            int at =
                snprintf(c->answer, 64, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", bytes);
            memcpy(c->answer + at, c->request + c->body_at, bytes);
            c->answer_bytes = (size_t)at + bytes;
        }
        must(write(hop, fds, (size_t)count) == count, "write");
    }
    exit(0);
}

static void watch(int epoll, int fd) {
    must(fd >= 0 && fd < MAX_FDS, "descriptor");
    fcntl(fd, F_SETFL, O_NONBLOCK);
    struct epoll_event interest = {EPOLLIN | EPOLLOUT | EPOLLET, {.fd = fd}};
    must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &interest) == 0, "epoll_ctl");
}

static void send_answer(int fd) {
    client *c = &clients[fd];
    if (c->sent == c->answer_bytes) return;
    ssize_t count = write(fd, c->answer + c->sent, c->answer_bytes - c->sent);
    if (count > 0) c->sent += (size_t)count;
}

/* Returns whether a request is now whole. */
static bool receive(int fd) {
    static const char field[] = "Content-Length:";
    client *c = &clients[fd];
    ssize_t count = read(fd, c->request + c->received, MAX_BYTES - c->received);
    if (count == 0 || (count < 0 && errno != EAGAIN)) {
        close(fd);
        c->received = c->answer_bytes = c->sent = 0;
    }
    if (count <= 0) return false;
    c->received += (size_t)count;
    const char *end = memmem(c->request, c->received, "\r\n\r\n", 4);
    if (!end) return false;
    c->body_at = (size_t)(end - c->request) + 4;
    const char *length = memmem(c->request, c->body_at, field, strlen(field));
    return length && c->received - c->body_at >= strtoul(length + strlen(field), NULL, 10);
}

static void take_answers(int hop) {
    int fds[MAX_FDS];
    ssize_t count = read(hop, fds, sizeof fds);
    for (ssize_t i = 0; i < count / (ssize_t)sizeof *fds; i++) {
        client *c = &clients[fds[i]];
        c->received = c->sent = 0;
        c->is_away = false;
        send_answer(fds[i]);
    }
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
    clients = mmap(NULL, MAX_FDS * sizeof *clients, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    must(clients != MAP_FAILED, "mmap");
    bool is_child = fork() == 0;
    close(hop[!is_child]);
    if (is_child) echo(hop[1]);

    signal(SIGPIPE, SIG_IGN);
    int child = hop[0], listener = listen_on(port), epoll = epoll_create1(0);
    watch(epoll, child);
    watch(epoll, listener);
    for (struct epoll_event events[64];;) {
        int count = epoll_wait(epoll, events, TD_COUNT(events), -1), whole[TD_COUNT(events)];
        size_t whole_count = 0;
        for (int i = 0; i < count; i++) {
            int fd = events[i].data.fd;
            if (fd == listener) {
                for (int other; (other = accept(listener, NULL, NULL)) >= 0;) watch(epoll, other);
            } else if (fd == child) {
                take_answers(child);
            } else if (!clients[fd].is_away) {
                send_answer(fd);
                clients[fd].is_away = events[i].events & EPOLLIN && receive(fd);
                if (clients[fd].is_away) whole[whole_count++] = fd;
            }
        }
        if (whole_count) must(write(child, whole, whole_count * sizeof *whole) > 0, "write");
    }
}
