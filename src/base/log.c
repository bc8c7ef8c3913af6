#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/clock.h"

enum { MAX_WAITING_BYTES = 4 << 20, FLUSH_SECONDS = 2 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_text, written;
    td_buf waiting;
    size_t dropped;
    bool threaded, writing;
    td_level level;
} out = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .has_text = PTHREAD_COND_INITIALIZER,
    .written = PTHREAD_COND_INITIALIZER,
    .level = TD_INFO,
};

static void write_all(td_str text) {
    while (text.len) {
        ssize_t n = write(STDOUT_FILENO, text.ptr, text.len);
        if (n > 0) {
            text = (td_str){text.ptr + n, text.len - (size_t)n};
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return; /* nobody reads the log any more; serving goes on */
        }
    }
}

static void add_prefix(td_buf *line, td_level level) {
    static const char *const names[] = {"DEBUG", "INFO", "WARN", "ERROR"};
    td_timestamp now = td_timestamp_of(td_wall_us());
    td_buf_printf(line, "%s %-5s ", now.text, names[level]);
}

static void *write_forever(void *unused) {
    (void)unused;
    pthread_mutex_lock(&out.lock);
    for (;;) {
        while (out.waiting.len == 0) pthread_cond_wait(&out.has_text, &out.lock);
        td_buf text = out.waiting;
        if (out.dropped) {
            add_prefix(&text, TD_WARN);
            td_buf_printf(&text, "%zu log lines were dropped: the log's reader is too slow\n",
                          out.dropped);
        }
        out.waiting = (td_buf){0};
        out.dropped = 0;
        out.writing = true;
        pthread_mutex_unlock(&out.lock);
        write_all(td_buf_str(&text));
        td_buf_fini(&text);
        pthread_mutex_lock(&out.lock);
        out.writing = false;
        pthread_cond_broadcast(&out.written);
    }
    return NULL;
}

void td_log_set_level(td_level level) {
    out.level = level;
}

void td_log_start(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    out.threaded = pthread_create(&thread, NULL, write_forever, NULL) == 0;
    if (out.threaded) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool td_log_wants(td_level level) {
    return level >= out.level;
}

void td_log_flush(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += FLUSH_SECONDS;
    pthread_mutex_lock(&out.lock);
    while (out.waiting.len || out.writing)
        if (pthread_cond_timedwait(&out.written, &out.lock, &deadline) != 0) break;
    pthread_mutex_unlock(&out.lock);
}

static void add_escaped(td_buf *line, td_str text) {
    while (text.len && text.ptr[text.len - 1] == '\n') text.len--;
    while (text.len) {
        unsigned char c = (unsigned char)text.ptr[0];
        size_t len = td_str_utf8_char(text);
        bool c1_control = len == 2 && c == 0xC2 && (unsigned char)text.ptr[1] < 0xA0;
        if (c == '\n') {
            td_buf_add_str(line, TD_STR("\n    "));
        } else if (len == 0 || c1_control || c == 0x7F || (c < ' ' && c != '\t')) {
            td_buf_printf(line, "\\x%02X", c);
            len = 1;
        } else {
            td_buf_add(line, text.ptr, len);
        }
        text = (td_str){text.ptr + len, text.len - len};
    }
}

TD_PRINTF(2, 0) static void finish_line(td_buf *line, const char *format, va_list args) {
    td_buf text = {0};
    td_buf_vprintf(&text, format, args);
    add_escaped(line, td_buf_str(&text));
    td_buf_add_char(line, '\n');
    td_buf_fini(&text);

    pthread_mutex_lock(&out.lock);
    if (!out.threaded) {
        write_all(td_buf_str(line));
    } else if (out.waiting.len > MAX_WAITING_BYTES) {
        out.dropped++;
    } else {
        td_buf_add_str(&out.waiting, td_buf_str(line));
        pthread_cond_signal(&out.has_text);
    }
    pthread_mutex_unlock(&out.lock);
    td_buf_fini(line);
}

void td_log_always(td_level level, const char *format, ...) {
    td_buf line = {0};
    add_prefix(&line, level);
    va_list args;
    va_start(args, format);
    finish_line(&line, format, args);
    va_end(args);
}

void td_say(const char *format, ...) {
    td_buf line = {0};
    va_list args;
    va_start(args, format);
    finish_line(&line, format, args);
    va_end(args);
}
