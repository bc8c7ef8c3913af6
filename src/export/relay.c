#include "export/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/bar.h"
#include "base/clock.h"
#include "base/fs.h"

/* One read empties a full pipe. */
enum { STREAMS = 2, READ_BYTES = 64 * 1024 };

static void close_end(int *fd) {
    if (*fd >= 0) close(*fd);
    *fd = -1;
}

void td_relay_init(td_relay *r) {
    *r = (td_relay){.pipes = {{-1, -1}, {-1, -1}}};
    for (int i = 0; td_bars_enabled() && i < STREAMS; i++)
        if (pipe2(r->pipes[i], O_CLOEXEC) != 0) td_bars_enable(false);
}

void td_relay_enter_child(const td_relay *r) {
    for (int i = 0; i < STREAMS; i++)
        if (r->pipes[i][1] >= 0) dup2(r->pipes[i][1], STDOUT_FILENO + i);
}

void td_relay_enter_parent(td_relay *r) {
    for (int i = 0; i < STREAMS; i++) close_end(&r->pipes[i][1]);
}

static void copy(td_relay *r, int wait_ms) {
    struct pollfd ends[STREAMS];
    for (int i = 0; i < STREAMS; i++) ends[i] = (struct pollfd){r->pipes[i][0], POLLIN, 0};
    if (poll(ends, STREAMS, wait_ms) <= 0) return;
    for (int i = 0; i < STREAMS; i++) {
        if (!ends[i].revents) continue;
        char bytes[READ_BYTES];
        ssize_t n = TEMP_FAILURE_RETRY(read(ends[i].fd, bytes, sizeof bytes));
        if (n <= 0) {
            close_end(&r->pipes[i][0]);
            continue;
        }
        td_bars_erase();
        td_write_all(STDOUT_FILENO + i, (td_str){bytes, (size_t)n});
        r->in_mid_line = bytes[n - 1] != '\n';
    }
}

void td_relay_pump(td_relay *r) {
    copy(r, TD_BAR_REDRAW_US / TD_MS);
    if (!r->in_mid_line) td_bars_draw();
}

void td_relay_fini(td_relay *r) {
    copy(r, 0);
    for (int i = 0; i < STREAMS; i++) close_end(&r->pipes[i][0]);
}
