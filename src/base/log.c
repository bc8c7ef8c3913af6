/* The queue of entries, and the thread that sorts them into their outputs. */
#include "base/log.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/bar.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log_file.h"
#include "base/log_line.h"
#include "base/terminal.h"

enum {
    MAX_WAITING_BYTES = 4 << 20,
    RESERVE_BYTES = 1 << 20, /* beyond that, for warnings and errors */
    MAX_EARLY_BYTES = 256 << 10,
    KEPT_BUFFER_BYTES = 256 << 10,
    FLUSH_SECONDS = 2,
    REMINDER_SECONDS = 600, /* of a file that cannot be written */
    /* Between two writes. Under load callers then wake nobody, and one write takes many lines. */
    PAUSE_US = 2000,
};

typedef enum { LOGGED, SAID, SAID_AND_LOGGED } manner;

/* In the queue. Its source, text and members follow it, and the views' pointers mean nothing. */
typedef struct {
    td_log_entry entry;
    uint64_t wall_us;
    manner how;
} record;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_text, written;
    td_buf waiting;
    size_t shown_bytes; /* of `waiting`: written before the thread started, but to no file */
    uint64_t dropped, reported_dropped;
    uint64_t rounds; /* of writing, that have ended */
    bool holding, threaded, writing, color;
    td_level level;
    td_log_format format;
    td_log_file files[TD_LOGGER_COUNT];
} out = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .has_text = PTHREAD_COND_INITIALIZER,
    .written = PTHREAD_COND_INITIALIZER,
    .level = TD_INFO,
};

typedef struct {
    td_buf console, files[TD_LOGGER_COUNT], line;
} pages;

static void add_record(td_buf *queue, const td_log_entry *e, manner how, uint64_t wall_us) {
    td_buf_add(queue, &(record){*e, wall_us, how}, sizeof(record));
    td_buf_add_str(queue, e->source);
    td_buf_add_str(queue, e->text);
    td_buf_add_str(queue, e->members);
}

static record take_record(const td_buf *queue, size_t *at) {
    record r;
    memcpy(&r, queue->ptr + *at, sizeof r);
    *at += sizeof r;
    td_str *views[] = {&r.entry.source, &r.entry.text, &r.entry.members};
    for (size_t i = 0; i < TD_COUNT(views); i++) {
        views[i]->ptr = queue->ptr + *at;
        *at += views[i]->len;
    }
    return r;
}

static void sort_record(const record *r, bool to_console, pages *p) {
    const td_log_entry *e = &r->entry;
    bool has_file = e->logger != TD_LOGGER_SERVER && out.files[e->logger].folder;
    bool has_switch = e->logger >= TD_LOGGER_ACCESS;
    if (has_file)
        td_log_add_line(&p->files[e->logger], out.format, e, r->wall_us, /* brief */ has_switch);
    if (r->how == LOGGED && !td_log_wants(e->level) && (has_file || !has_switch)) return;

    p->line.len = 0;
    td_log_add_line(&p->line, out.format, e, r->wall_us, false);
    if (r->how != SAID && out.files[TD_LOGGER_SERVER].folder)
        td_buf_add_str(&p->files[TD_LOGGER_SERVER], td_buf_str(&p->line));
    if (!to_console) return;
    if (r->how == LOGGED && out.color && out.format == TD_LOG_PLAIN) {
        td_log_add_colored_line(&p->console, e, r->wall_us);
    } else if (r->how == LOGGED || out.format == TD_LOG_JSON) {
        td_buf_add_str(&p->console, td_buf_str(&p->line));
    } else {
        td_log_add_text(&p->console, e->text);
        td_buf_add_char(&p->console, '\n');
    }
}

/* If nobody reads it any more, serving goes on. */
static void write_console(td_str text) {
    if (!text.len) return;
    td_bars_erase();
    td_write_all(STDOUT_FILENO, text);
}

/* With the lock, and no thread. The records stay, for the files. */
static void show_early(void) {
    pages p = {0};
    while (out.shown_bytes < out.waiting.len) {
        record r = take_record(&out.waiting, &out.shown_bytes);
        sort_record(&r, true, &p);
    }
    write_console(td_buf_str(&p.console));
    td_buf_fini(&p.console);
    td_buf_fini(&p.line);
    if (out.waiting.len > MAX_EARLY_BYTES) out.waiting.len = out.shown_bytes = 0;
}

static void empty(td_buf *b) {
    if (b->cap > KEPT_BUFFER_BYTES) td_buf_fini(b);
    b->len = 0;
}

/* A folder's files fail together, so each cause is told for all of them, once in a while. */
static void write_file(td_logger logger, td_str text) {
    static uint64_t quiet_until_us[TD_LOGGER_COUNT][EHWPOISON + 1];
    td_log_file *f = &out.files[logger];
    int cause = td_log_file_append(f, text);
    if (!cause) return;
    size_t first = 0;
    while (!td_str_is(td_str_of(out.files[first].folder), f->folder)) first++;
    uint64_t *until_us = &quiet_until_us[first][TD_MIN(cause, EHWPOISON)];
    if (!td_log_may_repeat(until_us, REMINDER_SECONDS * TD_SECOND, td_now_us())) return;
    td_log(TD_ERROR,
           "Cannot write %s: %s. Serving and this log go on. Mend that, or set %s to another "
           "folder",
           f->path, strerror(cause),
           logger < TD_LOGGER_TS_METRICS ? "LOG_LOCATION" : "METRICS_LOCATION");
}

static void write_records(const td_buf *queue, size_t shown_bytes, pages *p) {
    for (size_t at = 0; at < queue->len;) {
        record r = take_record(queue, &at);
        sort_record(&r, at > shown_bytes, p);
    }
    for (td_logger logger = 0; logger < TD_LOGGER_COUNT; logger++) {
        if (p->files[logger].len) write_file(logger, td_buf_str(&p->files[logger]));
        empty(&p->files[logger]);
    }
    write_console(td_buf_str(&p->console));
    empty(&p->console);
}

static void report_dropped(void) {
    if (out.dropped == out.reported_dropped) return;
    td_buf text = {0};
    td_log_add_count(&text, out.dropped - out.reported_dropped);
    td_buf_printf(&text, " log lines were dropped: the log's reader or disk is too slow");
    add_record(&out.waiting, &(td_log_entry){.level = TD_WARN, .text = td_buf_str(&text)}, LOGGED,
               td_wall_us());
    td_buf_fini(&text);
    out.reported_dropped = out.dropped;
}

static struct timespec deadline_in(uint64_t span_us) {
    uint64_t wall_us = td_wall_us() + span_us;
    return (struct timespec){(time_t)(wall_us / TD_SECOND), (long)(wall_us % TD_SECOND * 1000)};
}

static void wake_writer(void) {
    pthread_mutex_lock(&out.lock);
    pthread_cond_signal(&out.has_text);
    pthread_mutex_unlock(&out.lock);
}

/* With the lock. Progress bars are drawn only here, so never in the middle of a line. */
static void wait_for_text(void) {
    while (out.waiting.len == 0) {
        if (!td_bars_pending()) {
            pthread_cond_wait(&out.has_text, &out.lock);
            continue;
        }
        struct timespec due = deadline_in(TD_BAR_REDRAW_US);
        if (pthread_cond_timedwait(&out.has_text, &out.lock, &due) == 0) continue;
        pthread_mutex_unlock(&out.lock);
        td_bars_draw();
        pthread_mutex_lock(&out.lock);
    }
}

static void *write_forever(void *unused) {
    (void)unused;
    pages p = {0};
    td_buf spare = {0};
    /* Shippers expect all five from the start. */
    for (td_logger logger = 0; logger < TD_LOGGER_COUNT; logger++) write_file(logger, TD_STR(""));
    for (;;) {
        pthread_mutex_lock(&out.lock);
        wait_for_text();
        report_dropped();
        td_buf queue = out.waiting;
        size_t shown_bytes = out.shown_bytes;
        out.waiting = spare;
        out.shown_bytes = 0;
        out.writing = true;
        pthread_mutex_unlock(&out.lock);

        write_records(&queue, shown_bytes, &p);
        empty(&queue);
        spare = queue;

        pthread_mutex_lock(&out.lock);
        out.writing = false;
        out.rounds++;
        pthread_cond_broadcast(&out.written);
        pthread_mutex_unlock(&out.lock);
        usleep(PAUSE_US);
    }
    return NULL;
}

void td_log_hold(void) {
    out.holding = true;
}

void td_log_configure(td_level level, td_log_format format) {
    out.level = level;
    out.format = format;
    out.color = td_terminal_has_color(STDOUT_FILENO);
    td_log_flush();
}

void td_log_start(const td_log_files *files) {
    static const char *const names[TD_LOGGER_COUNT] = {"ts_log", "model_log", "access_log",
                                                       "ts_metrics", "model_metrics"};
    td_log_flush();
    for (td_logger i = 0; i < TD_LOGGER_COUNT; i++)
        td_log_file_init(&out.files[i],
                         i < TD_LOGGER_TS_METRICS ? files->folder : files->metrics_folder, names[i],
                         files);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&out.lock);
    pthread_t thread;
    out.threaded = pthread_create(&thread, NULL, write_forever, NULL) == 0;
    if (out.threaded) pthread_detach(thread);
    if (out.threaded) td_bars_hand_over(wake_writer);
    if (!out.threaded) memset(out.files, 0, sizeof out.files);
    pthread_mutex_unlock(&out.lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool td_log_wants(td_level level) {
    return level >= out.level;
}

td_log_format td_log_current_format(void) {
    return out.format;
}

uint64_t td_log_dropped_lines(void) {
    pthread_mutex_lock(&out.lock);
    uint64_t dropped = out.dropped;
    pthread_mutex_unlock(&out.lock);
    return dropped;
}

void td_log_flush(void) {
    struct timespec deadline = deadline_in(FLUSH_SECONDS * TD_SECOND);
    pthread_mutex_lock(&out.lock);
    out.holding = false;
    if (!out.threaded) show_early();
    uint64_t enough = out.rounds + out.writing + (out.waiting.len > 0);
    while (out.threaded && out.rounds < enough)
        if (pthread_cond_timedwait(&out.written, &out.lock, &deadline) != 0) break;
    pthread_mutex_unlock(&out.lock);
}

static void put(const td_log_entry *entry, manner how) {
    uint64_t wall_us = td_wall_us();
    bool matters = entry->level >= TD_WARN || how != LOGGED;
    pthread_mutex_lock(&out.lock);
    if (out.waiting.len > (size_t)MAX_WAITING_BYTES + (matters ? RESERVE_BYTES : 0)) {
        out.dropped++;
    } else {
        if (out.waiting.len == 0) pthread_cond_signal(&out.has_text);
        add_record(&out.waiting, entry, how, wall_us);
    }
    if (!out.threaded && !out.holding) show_early();
    pthread_mutex_unlock(&out.lock);
}

void td_log_put(const td_log_entry *entry) {
    put(entry, LOGGED);
}

TD_PRINTF(3, 0)
static void put_formatted(td_level level, manner how, const char *format, va_list args) {
    td_buf text = {0};
    td_buf_vprintf(&text, format, args);
    put(&(td_log_entry){.level = level, .text = td_buf_str(&text)}, how);
    td_buf_fini(&text);
}

void td_log_at(td_level level, const char *format, ...) {
    va_list args;
    va_start(args, format);
    put_formatted(level, LOGGED, format, args);
    va_end(args);
}

void td_say(const char *format, ...) {
    va_list args;
    va_start(args, format);
    put_formatted(TD_INFO, SAID, format, args);
    va_end(args);
}

void td_say_and_log(const char *format, ...) {
    va_list args;
    va_start(args, format);
    put_formatted(TD_INFO, SAID_AND_LOGGED, format, args);
    va_end(args);
}
